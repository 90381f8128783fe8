// The loops round a product's register tiles.
#include "lower/cpu/product/register_tile.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::cpu {
namespace {

using plan::ProductLoops;
using Shared = ProductLoops::Shared;

class ProductEmitter {
 public:
  explicit ProductEmitter(const Contraction& product)
      : product_(product),
        p_(product.loops),
        frame_(product.frame),
        panel_(product),
        tiles_(product, panel_) {}

  void emit() {
    sweep(frame_, p_.panels, {}, [&](const Iterations& panels) { emit_panel(panels[0]); }, false);
  }

 private:
  void emit_panel(const Iteration& base) {
    if (!p_.lone_row_groups) return emit_all_rows(base);
    frame_.builder().if_then(
        equal(frame_.evaluate(p_.down.extent), 1), [&] { emit_lone_row(base); },
        [&] { emit_all_rows(base); });
  }

  void emit_lone_row(const Iteration& base) {
    for_each_columns(*p_.lone_row_groups, p_.shared != Shared::Panels, [&](const Columns& columns) {
      for_each_block(base, columns, p_.lone_row_copies,
                     [&](const TermRange& block) { tiles_.emit({base, 0, 1}, columns, block, false); });
    });
  }

  void emit_all_rows(const Iteration& base) {
    if (p_.rows_outermost) {
      for_each_rows(base, [&](const RowSpan& rows) {
        for_each_columns(p_.groups, false, [&](const Columns& columns) {
          tiles_.emit(rows, columns, product_.whole_sum(), false);
        });
      });
      return;
    }
    for_each_columns(p_.groups, p_.shared == Shared::Columns, [&](const Columns& columns) {
      for_each_block(base, columns, p_.copies(), [&](const TermRange& block) {
        for_each_rows(base,
                      [&](const RowSpan& rows) { tiles_.emit(rows, columns, block, p_.fetches_ahead); });
      });
    });
  }

  void repeat(bool is_shared, const Size& count, const std::function<void(const Size&)>& body) {
    if (!is_shared) return frame_.loop(count, body, false);
    frame_.shared_loop({count}, [&](const Index& index) { body(index[0]); }, false);
  }

  void alone(bool is_shared, const std::function<void()>& body) { is_shared ? frame_.once(body) : body(); }

  void for_each_block(const Iteration& base, const Columns& columns, bool copies,
                      const std::function<void(const TermRange&)>& body) {
    const auto run = [&](const TermRange& block) {
      if (copies) panel_.copy(base, columns, block);
      body(block);
      panel_.release();
    };
    const int64_t length = p_.block;
    if (length == 0) return run(product_.whole_sum());
    const Size& extent = p_.summed[0].extent;
    repeat(false, max(ceil_div(extent, length), 1), [&](const Size& i) {
      const bool is_even = extent.is_constant() && extent.constant() % length == 0;
      run({i * length,
           is_even ? length : frame_.name(frame_.evaluate(min(extent - i * length, length)), length)});
    });
  }

  /// Covers the result's last axis in groups of equally wide columns.
  void for_each_columns(const ProductLoops::ColumnGroups& groups, bool is_shared,
                        const std::function<void(const Columns&)>& body) {
    const Lanes whole = Lanes::first(p_.lanes, p_.lanes);
    const Size total = p_.column_count() - (p_.has_narrow_column() ? 1 : 0);
    const Size done = groups.count * groups.width;
    if (p_.has_narrow_column()) alone(is_shared, [&] { body({product_.column(total.constant())}); });
    repeat(is_shared, groups.count, [&](const Size& group) {
      body(map_each(ir::axis_range(0, groups.width),
                    [&](int i) { return Column{group * groups.width + i, whole, p_.fold()}; }));
    });
    if (p_.across.extent.is_constant()) {
      Columns rest;
      for (int64_t column = done.constant(); column < total.constant(); ++column)
        rest.push_back(product_.column(column));
      if (!rest.empty()) alone(is_shared, [&] { body(rest); });
      return;
    }
    repeat(is_shared, total - done, [&](const Size& i) {
      Column column{done + i, whole, p_.fold()};
      const Reg left = frame_.evaluate(p_.across.extent - column.number * p_.lanes, {}, ElementType::I32);
      column.lanes.mask = frame_.builder().ramp({ElementType::I32, p_.lanes}) < left;
      body({column});
    });
  }

  /// A known number of rows is covered by tiles that differ in height by one at most.
  void for_each_rows(const Iteration& base, const std::function<void(const RowSpan&)>& body) {
    const bool shares_tiles = p_.shared == Shared::Tiles;
    const Size& rows = p_.down.extent;
    const int64_t height = p_.height;
    const auto line = [&](const Iterations& iterations) {
      const auto tiles = [&](const Size& first, const Size& count, int64_t each) {
        repeat(shares_tiles, count, [&](const Size& i) { body({iterations[0], first + i * each, each}); });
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
        frame_.builder().if_then(left > 0,
                                 [&] { body({iterations[0], done, frame_.name(left, height - 1)}); });
      });
    };
    sweep(frame_, p_.lines, base, line, false);
  }

  const Contraction& product_;
  const ProductLoops& p_;
  Frame& frame_;
  Panel panel_;
  RegisterTiles tiles_;
};

}  // namespace

void emit(Elements& elements, const plan::Kernel& kernel, const ProductLoops& loops) {
  const Contraction product{elements, elements.frame(), kernel, loops};
  ProductEmitter(product).emit();
}

}  // namespace ferrule::lower::cpu
