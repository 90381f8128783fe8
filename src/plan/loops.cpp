#include "plan/loops.hpp"

#include <bit>

#include "plan/tuning.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {

using namespace tuning;

int lanes_for(int64_t count, int widest) {
  return static_cast<int>(
      std::min<uint64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(count, 1))), widest));
}

Packing::Width ProductLoops::column_width(int64_t column) const {
  const auto active = static_cast<int>(std::min<int64_t>(across.extent.constant() - column * lanes, lanes));
  return {lanes_for(active, lanes), active, packing && column_count() == column + 1 ? packing->last_fold : 1};
}

bool ProductLoops::has_narrow_column() const {
  if (!across.extent.is_constant()) return false;
  const Packing::Width last = column_width(column_count().constant() - 1);
  return last.lanes < lanes || last.fold > 1;
}

bool ProductLoops::copies_transposed(int column_lanes) const {
  return source == Source::CopiedTransposed && column_lanes >= kFewestLanes;
}

ProductLoops::TermLoop ProductLoops::term_loop(int rows, int columns, const Packing::Width& column,
                                               const Size& terms) const {
  // The split does not depend on `columns`, so that a row's bits do not depend on how columns are grouped.
  const int64_t counted_rows = column.fold > 1 ? std::max(rows, 2) : rows;
  const auto all = static_cast<int>(std::min<double>(typical(column_count()), kMostColumns));
  const int counted_columns = counted_rows == 1 ? all : column.lanes < lanes || column.fold > 1 ? 1 : width;
  const auto sums =
      static_cast<int>(std::clamp<int64_t>(summed.back().extent.bounds().high / kTermsInPart, 1,
                                           ceil_div(wanted_sums, counted_rows * counted_columns)));
  if (sums > 1 || !terms.is_constant()) return {sums, sums};
  if (terms.constant() <= kShortAxis) return {1, static_cast<int>(terms.constant())};
  return {1, rows * columns <= kSmallTile ? 2 : 1};
}

bool ProductLoops::parks(const Size& rows, int columns) const {
  return block > 0 || !rows.is_constant() || (rows != 1 && rows.constant() * columns > most_finished);
}

int64_t ProductLoops::fetchers(int columns) const {
  const double tiles = typical(element_count(extents_of(lines.outer)) * ceil_div(down.extent, height));
  int64_t parts = 1;
  while (parts < kMostFetchers && static_cast<double>(2 * parts * columns) <= tiles) parts *= 2;
  return parts;
}

}  // namespace ferrule::plan
