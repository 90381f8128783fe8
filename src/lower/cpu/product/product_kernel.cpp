// The loops round a product's register tiles: their order for the caches, and which of them threads share.
#include "lower/cpu/product/register_tile.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

enum class Shared : uint8_t { Panels, Rows, Columns };

class ProductLoops {
 public:
  ProductLoops(const Contraction& product, const Tiling& tiling, Panel& panel)
      : p_(product), frame_(product.frame), tiling_(tiling), panel_(panel), tiles_(product, tiling, panel) {}

  void emit() {
    const auto cache = static_cast<double>(p_.target.l2_bytes);
    const double element = byte_width(p_.type);
    const bool is_small = 2 * typical(p_.length * p_.across.extent) * element <= cache;
    const double row_bytes = typical(p_.row_count() * (p_.length + p_.across.extent)) * element;
    // Whichever does not fit the cache should pass through it only once.
    rows_outermost_ = is_small && 2 * row_bytes > cache && !panel_.needs_packing() && tiling_.block == 0;
    fetches_ahead_ = panel_.is_constant() && !rows_outermost_ && p_.row_count() != 1 &&
                     p_.elements.context().fusion.constant_bytes() > p_.target.l2_bytes;
    const int64_t threads = p_.target.threads;
    const bool has_many_columns = least(p_.column_count()) >= 2 * threads * tiling_.width;
    shared_ = p_.row_count() == 1 || (has_many_columns && !rows_outermost_) ? Shared::Columns : Shared::Rows;
    if (least(element_count(extents_of(p_.panel_outer))) >= 2 * threads) shared_ = Shared::Panels;

    const Nest panels{.outer = p_.panel_outer, .shared = shared_ == Shared::Panels};
    sweep(frame_, panels, {}, [&](const std::vector<Point>& points) { emit_panel(points[0]); }, false);
  }

 private:
  void emit_panel(const Point& base) {
    const Size& rows = p_.down.extent;
    if (rows.is_constant() || !p_.row_outer.empty() || provably_at_most(2, rows)) return emit_all_rows(base);
    // A lone row has room for more columns, and no use for a copy of the panel.
    frame_.builder().if_then(
        equal(frame_.evaluate(rows), 1), [&] { emit_lone_row(base); }, [&] { emit_all_rows(base); });
  }

  void emit_lone_row(const Point& base) {
    for_each_columns(kMostColumns, shared_ != Shared::Panels, [&](const Columns& columns) {
      for_each_block(base, columns, !panel_.is_contiguous() && panel_.needs_packing(),
                     [&](const Block& block) { tiles_.emit({base, 0, 1}, columns, block, false); });
    });
  }

  void emit_all_rows(const Point& base) {
    if (rows_outermost_ && shared_ != Shared::Columns) {
      for_each_rows(base, [&](const RowSpan& rows) {
        for_each_columns(tiling_.width, false,
                         [&](const Columns& columns) { tiles_.emit(rows, columns, p_.whole_sum(), false); });
      });
      return;
    }
    for_each_columns(tiling_.width, shared_ == Shared::Columns, [&](const Columns& columns) {
      for_each_block(base, columns, panel_.needs_packing(), [&](const Block& block) {
        for_each_rows(base, [&](const RowSpan& rows) { tiles_.emit(rows, columns, block, fetches_ahead_); });
      });
    });
  }

  void repeat(bool is_shared, const Size& count, const std::function<void(const Size&)>& body) {
    if (!is_shared) return frame_.loop(count, body, false);
    frame_.shared_loop({count}, [&](const Index& index) { body(index[0]); }, false);
  }

  void alone(bool is_shared, const std::function<void()>& body) { is_shared ? frame_.once(body) : body(); }

  void for_each_block(const Point& base, const Columns& columns, bool packs,
                      const std::function<void(const Block&)>& body) {
    const auto run = [&](const Block& block) {
      if (packs) panel_.pack(base, columns, block);
      body(block);
      panel_.release();
    };
    const int64_t length = tiling_.block;
    if (length == 0) return run(p_.whole_sum());
    const Size& extent = p_.summed[0].extent;
    repeat(false, max(ceil_div(extent, length), 1), [&](const Size& i) {
      const bool is_even = extent.is_constant() && extent.constant() % length == 0;
      run({i * length,
           is_even ? length : frame_.name(frame_.evaluate(min(extent - i * length, length)), length)});
    });
  }

  /// Covers the result's last axis in groups of at most `most` equally wide columns.
  void for_each_columns(int most, bool is_shared, const std::function<void(const Columns&)>& body) {
    const Lanes whole = Lanes::first(p_.lanes, p_.lanes);
    const auto whole_groups = [&](const Size& groups, int count) {
      repeat(is_shared, groups, [&](const Size& group) {
        body(map_each(ir::axis_range(0, count), [&](int i) { return Column{group * count + i, whole}; }));
      });
    };
    const Size& extent = p_.across.extent;
    if (!extent.is_constant()) {
      const int count = std::min(most, 4);
      const Size groups = floor_div(extent, int64_t{count} * p_.lanes);
      whole_groups(groups, count);
      repeat(is_shared, p_.column_count() - groups * count, [&](const Size& i) {
        Column column{groups * count + i, whole};
        const Reg left = frame_.evaluate(extent - column.number * p_.lanes, {}, ElementType::I32);
        column.lanes.mask = frame_.builder().ramp({ElementType::I32, p_.lanes}) < left;
        body({column});
      });
      return;
    }
    int64_t total = p_.column_count().constant();
    // Beside wider columns, a narrow one would need each row's scalar broadcast twice.
    if (const Column last = panel_.column(total - 1); last.lanes.count < p_.lanes || last.fold > 1) {
      alone(is_shared, [&] { body({last}); });
      if (--total == 0) return;
    }
    const auto count = static_cast<int>(ferrule::ceil_div(total, ferrule::ceil_div(total, most)));
    const int64_t groups = std::min(total, extent.constant() / p_.lanes) / count;
    whole_groups(groups, count);
    Columns rest;
    for (int64_t column = groups * count; column < total; ++column) rest.push_back(panel_.column(column));
    if (!rest.empty()) alone(is_shared, [&] { body(rest); });
  }

  /// A known number of rows is covered by tiles that differ in height by one at most.
  void for_each_rows(const Point& base, const std::function<void(const RowSpan&)>& body) {
    const bool shares_lines = shared_ == Shared::Rows && least(element_count(extents_of(p_.row_outer))) >= 4;
    const bool shares_tiles = shared_ == Shared::Rows && !shares_lines;
    const Size& rows = p_.down.extent;
    const int64_t height = tiling_.height;
    const auto line = [&](const std::vector<Point>& points) {
      const auto tiles = [&](const Size& first, const Size& count, int64_t each) {
        repeat(shares_tiles, count, [&](const Size& i) { body({points[0], first + i * each, each}); });
      };
      if (rows.is_constant()) {
        const int64_t count = ferrule::ceil_div(rows.constant(), height);
        const int64_t shorter = count * height - rows.constant();
        tiles(0, count - shorter, height);
        tiles((count - shorter) * height, shorter, height - 1);
        return;
      }
      const Size done = floor_div(rows, height) * height;
      tiles(0, floor_div(rows, height), height);
      if (rows == done) return;
      alone(shares_tiles, [&] {
        const Reg left = frame_.evaluate(rows - done);
        frame_.builder().if_then(left > 0, [&] { body({points[0], done, frame_.name(left, height - 1)}); });
      });
    };
    sweep(frame_, {.outer = p_.row_outer, .shared = shares_lines}, base, line, false);
  }

  const Contraction& p_;
  Frame& frame_;
  const Tiling& tiling_;
  Panel& panel_;
  RegisterTiles tiles_;
  Shared shared_ = Shared::Rows;
  bool rows_outermost_ = false;
  bool fetches_ahead_ = false;
};

}  // namespace

void emit_product(Elements& elements, const Task& task) {
  if (const Contraction product(elements, task); product.has_tiles()) {
    const Tiling tiling = choose_tiling(product);
    if (Panel panel(product, tiling); panel.is_usable()) return ProductLoops(product, tiling, panel).emit();
  }
  emit_reduction(elements, task);
}

}  // namespace ferrule::lower
