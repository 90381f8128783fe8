// Products whose threads read their operands where those lie.
#include "lower/device/register_tile.hpp"
#include "lower/totals.hpp"
#include "plan/device/register_tiles.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::device {
namespace {

/// Takes terms into one tile.
class Summer {
 public:
  Summer(Frame& frame, const plan::Kernel& kernel, const plan::ThreadProduct& loops, const RegisterTile& tile)
      : frame_(frame), b_(frame.builder()), loops_(loops), tile_(tile) {
    const ir::Node& node = *kernel.work.anchors[0];
    operands_ = {node.operands[0], loops.run > 1 ? plan::device::lines_of(node) : node.operands[1]};
    read_[0] = map_each(tile.own(0), [&](const Size& row) {
      return loops.readable_rows > 0 ? Index{at_most(frame, row, loops.readable_rows - 1)}
                                     : tile.inside(0, row);
    });
    for (int j = 0; j < loops.width; j += loops.run) {
      if (loops.run == 1) {
        read_[1].push_back(tile.inside(1, tile.own(1)[j]));
        continue;
      }
      const Size run =
          at_most(frame, floor_div(tile.own(1)[j], loops.run), ceil_div(tile.count(1), loops.run) - 1);
      for (int k = 0; k < loops.run; ++k) read_[1].push_back({run * loops.run + k});
    }
  }

  void take_all() const {
    if (loops_.lead > 0) return take_with_lead(loops_.summed[0].extent.constant());
    const ir::Shape terms = extents_of(loops_.summed);
    frame_.shared_loop(subrange(terms, 0, terms.size() - 1), [&](const Index& outer) {
      in_turns(terms.back(), [&](const Size& last) {
        const Index term = joined(outer, {last});
        tile_.add_products({factors(0, term), factors(1, term)});
      });
    });
  }

  /// Terms past the last are zeros in both operands.
  void take_share(const Size& share) const {
    const Size last = loops_.summed[0].extent - 1;
    in_turns(loops_.share, [&](const Size& k) {
      const Size term = share * loops_.share + k;
      const Reg exists = frame_.is_not_negative(last - term);
      const auto or_zero = [&](Reg x) { return exists ? select(exists, x, tile_.zero()) : x; };
      const Index read{at_most(frame_, term, last)};
      tile_.add_products({map_each(factors(0, read), or_zero), map_each(factors(1, read), or_zero)});
    });
  }

 private:
  Regs factors(int side, const Index& term) const {
    return map_each(read_[side],
                    [&](const Index& at) { return tile_.factor(side, operands_[side], at, term); });
  }

  void in_turns(const Size& count, const std::function<void(const Size&)>& take) const {
    const int step = loops_.unrolled;
    const Size turns = floor_div(count, step);
    frame_.loop(turns, [&](const Size& turn) {
      for (int k = 0; k < step; ++k) take(turn * step + k);
    });
    frame_.loop(count - turns * step, [&](const Size& k) { take(turns * step + k); });
  }

  /// The last few terms, after which there is nothing to fetch, are written out.
  void take_with_lead(int64_t count) const {
    std::vector<Regs> held;
    held.reserve(loops_.lead);
    for (int k = 0; k < loops_.lead; ++k)
      held.push_back(map_each(factors(1, {k}), [&](Reg x) { return b_.variable(x); }));
    const auto take = [&](const Size& first, int64_t k, bool fetches) {
      const Regs& place = held[k % loops_.lead];
      tile_.add_products({factors(0, {first + k}), read(place)});
      const Regs next = fetches ? factors(1, {first + k + loops_.lead}) : Regs{};
      for (size_t j = 0; j < next.size(); ++j) b_.set(place[j], next[j]);
    };
    const int64_t rest = (count - loops_.lead) % loops_.unrolled + loops_.lead;
    frame_.loop((count - rest) / loops_.unrolled, [&](const Size& turn) {
      for (int k = 0; k < loops_.unrolled; ++k) take(turn * loops_.unrolled, k, true);
    });
    for (int64_t k = 0; k < rest; ++k) take(count - rest, k, k + loops_.lead < rest);
  }

  Frame& frame_;
  loop::Builder& b_;
  const plan::ThreadProduct& loops_;
  const RegisterTile& tile_;
  Sides<ir::Value> operands_;
  Sides<std::vector<Index>> read_;
};

class Product {
 public:
  Product(Elements& elements, const plan::Kernel& kernel, const plan::ThreadProduct& loops)
      : elements_(elements),
        frame_(elements.frame()),
        kernel_(kernel),
        loops_(loops),
        down_(ceil_div(loops.readable_rows > 0 ? loops.readable_rows : count_of(loops.rows), loops.height)),
        across_(ceil_div(count_of(loops.columns), loops.width)),
        tiles_(joined(extents_of(loops.batch),
                      loops.are_rows_adjacent ? ir::Shape{across_, down_} : ir::Shape{down_, across_})) {}

  void tile_by_tile() const {
    for_each_thread(frame_, kernel_.workers, tiles_, [&](const Index& at) { summed_tile(at).finish(); });
  }

  /// A thread with no tile repeats the last one, and so comes to the barrier by the same way.
  void all_at_once() const {
    const Size thread = thread_of(frame_, kernel_);
    const Size last = element_count(tiles_) - 1;
    summed_tile(frame_.index_at(at_most(frame_, thread, last), tiles_))
        .finish_last(frame_.is_not_negative(last - thread));
  }

  void in_shares() const {
    loop::Builder& b = frame_.builder();
    const Size shares = ceil_div(count_of(loops_.summed), loops_.share);
    const ir::Shape batch = extents_of(loops_.batch);
    const ir::Shape places =
        joined(joined({shares}, batch), {count_of(loops_.rows), count_of(loops_.columns)});
    for_each_thread(frame_, kernel_.workers, joined({shares}, tiles_), [&](const Index& at) {
      const RegisterTile tile = tile_at(subrange(at, 1));
      Summer(frame_, kernel_, loops_, tile).take_share(at[0]);
      tile.for_each_total([&](const Sides<Size>& place, Reg total) {
        const Index index = joined(subrange(at, 0, 1 + batch.size()), {place[0], place[1]});
        b.store(total, in_scratch(frame_, kernel_, 0, plan::flatten(index, places)));
      });
    });
    barrier(frame_);
    const plan::LoopAxes axes = joined(joined(loops_.batch, loops_.rows), loops_.columns);
    const Size count = count_of(axes);
    for_each_thread(frame_, kernel_.workers, {count}, [&](const Index& position) {
      const loop::Type type{register_type(kernel_.work.anchors[0]->types[0].element)};
      const auto share = [&](int64_t i) {
        return b.load(type, in_scratch(frame_, kernel_, 0, i * count + position[0]));
      };
      Reg total = share(0);
      for (int64_t i = 1; i < shares.constant(); ++i) total = apply(ir::BinaryOp::Add, total, share(i));
      const Index index =
          ir::substitute(kernel_.index, with({}, axes, frame_.index_at(position[0], extents_of(axes))));
      finish_sites(elements_, kernel_.work, kernel_.outputs,
                   {{subrange(index, 0, kernel_.work.space().size()), {}, {total}}});
    });
  }

 private:
  /// Along the side on which threads are neighbours, its places lie apart, so that those read neighbours.
  RegisterTile tile_at(const Index& at) const {
    const size_t rank = loops_.batch.size();
    const bool rows_first = loops_.are_rows_adjacent;
    return {elements_,
            kernel_,
            loops_,
            at,
            {runs_of(at[rank + (rows_first ? 1 : 0)], down_, loops_.height, rows_first ? 1 : loops_.height),
             runs_of(at[rank + (rows_first ? 0 : 1)], across_, loops_.width, loops_.run)}};
  }

  RegisterTile summed_tile(const Index& at) const {
    RegisterTile tile = tile_at(at);
    Summer(frame_, kernel_, loops_, tile).take_all();
    return tile;
  }

  Elements& elements_;
  Frame& frame_;
  const plan::Kernel& kernel_;
  const plan::ThreadProduct& loops_;
  Size down_;  ///< The tiles along the rows, and along the columns.
  Size across_;
  ir::Shape tiles_;  ///< In the order of their threads.
};

}  // namespace

void emit(Elements& elements, const plan::Kernel& kernel, const plan::ThreadProduct& loops) {
  if (loops.staging) return emit_staged(elements, kernel, loops, *loops.staging);
  const Product product(elements, kernel, loops);
  kernel.stores_last ? product.all_at_once() : loops.share > 0 ? product.in_shares() : product.tile_by_tile();
}

}  // namespace ferrule::lower::device
