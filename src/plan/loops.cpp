#include "plan/loops.hpp"

#include <bit>

#include "support/utility.hpp"

namespace ferrule::plan {

int lanes_for(int64_t count, int widest) {
  return static_cast<int>(
      std::min<uint64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(count, 1))), widest));
}

Packing::Width ProductLoops::column_width(int64_t column) const {
  const auto active = static_cast<int>(std::min<int64_t>(across.extent.constant() - column * lanes, lanes));
  return {lanes_for(active, lanes), active,
          packing && column_count() == column + 1 ? packing->last_fold : fold()};
}

Size ProductLoops::inner_terms() const {
  ir::Shape extents = extents_of(subrange(summed, 1));
  if (!extents.empty()) extents.back() = ceil_div(extents.back(), fold()) * fold();
  return element_count(extents);
}

bool ProductLoops::has_narrow_column() const {
  if (!across.extent.is_constant()) return false;
  const Packing::Width last = column_width(column_count().constant() - 1);
  return last.lanes < lanes || last.fold > fold();
}

bool ProductLoops::copies_transposed(int column_lanes) const {
  return source == Source::CopiedTransposed && column_lanes >= fewest_turned_lanes;
}

ProductLoops::TermLoop ProductLoops::term_loop(int rows, int columns, const Packing::Width& column,
                                               const Size& terms) const {
  const Split& split = splits.at(rows);
  const int sums = column.fold > fold() ? split.folded : column.lanes < lanes ? split.narrow : split.whole;
  if (sums > 1 || !terms.is_constant()) return {sums, sums};
  if (const int64_t turns = ceil_div(terms.constant(), fold()); turns <= unrolled_terms)
    return {1, static_cast<int>(turns)};
  return {1, rows * columns <= doubled_vectors ? 2 : 1};
}

bool ProductLoops::parks(const Size& rows, int columns) const {
  return block > 0 || !rows.is_constant() || (rows != 1 && rows.constant() * columns > most_finished);
}

}  // namespace ferrule::plan
