// Products and convolutions in register tiles. A tile that hangs over the edge reads the last row or column
// again, and stores nothing there.
#include <array>

#include "lower/device/kernels.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::device {
namespace {

/// For the left operand and its rows, and for the right one and its columns.
template <class Item>
using Sides = std::array<Item, 2>;

/// One thread's tile, at one position of the batch.
class Tile {
 public:
  Tile(Elements& elements, const plan::Kernel& kernel, const plan::ThreadProduct& loops, const Index& batch)
      : elements_(elements),
        frame_(elements.frame()),
        b_(frame_.builder()),
        kernel_(kernel),
        loops_(loops),
        node_(*kernel.work.anchors[0]),
        axes_{loops.rows, loops.columns},
        batch_(with({}, loops.batch, batch)),
        zero_(b_.number({register_type(node_.types[0].element)}, 0)) {
    for (int i = 0; i < loops.height * loops.width; ++i) totals_.push_back(b_.variable(zero_));
  }

  /// Its columns lie apart, so that neighbouring threads read neighbouring ones.
  void directly(const Size& down, const Size& across) {
    for (int i = 0; i < loops_.height; ++i) own_[0].push_back(down * loops_.height + i);
    for (int j = 0; j < loops_.width; ++j) own_[1].push_back(across + j * ceil_div(count(1), loops_.width));
    Sides<std::vector<Index>> read;
    for (const int side : {0, 1})
      read[side] = map_each(own_[side], [&](const Size& at) { return inside(side, at); });
    const auto take = [&](const Index& term) {
      const auto factors = [&](int side) {
        return map_each(read[side], [&](const Index& at) { return factor(side, at, term); });
      };
      add_products({factors(0), factors(1)});
    };
    const ir::Shape terms = extents_of(loops_.summed);
    frame_.shared_loop(subrange(terms, 0, terms.size() - 1), [&](const Index& outer) {
      const int step = loops_.unrolled;
      const Size turns = floor_div(terms.back(), step);
      frame_.loop(turns, [&](const Size& turn) {
        for (int k = 0; k < step; ++k) take(joined(outer, {turn * step + k}));
      });
      frame_.loop(terms.back() - turns * step,
                  [&](const Size& k) { take(joined(outer, {turns * step + k})); });
    });
    finish();
  }

  /// While the block multiplies one slab of terms, its threads are already fetching the next.
  void through_shared_memory(const Sides<Size>& corner) {
    const plan::ThreadProduct::Staging& staging = *loops_.staging;
    const Size thread = thread_of(frame_, kernel_);
    const Sides<int> extents{staging.down * loops_.height, staging.across * loops_.width};
    const Sides<Index> places{
        runs(frame_.name(frame_.evaluate(floor_div(thread, staging.across)), staging.down - 1), staging.down,
             loops_.height),
        runs(frame_.name(frame_.evaluate(floor_mod(thread, staging.across)), staging.across - 1),
             staging.across, loops_.width)};
    const auto shared = [&](int side, const Size& term, const Size& place) {
      return in_scratch(frame_, kernel_, side, term * (extents[side] + staging.padding) + place);
    };
    std::vector<Fetch> fetches;
    for (const int side : {0, 1}) {
      own_[side] = map_each(places[side], [&](const Size& place) { return corner[side] + place; });
      for (int first = 0; first < staging.depth * extents[side]; first += kernel_.workers) {
        Index at = staging.along_terms[side]
                       ? plan::unflatten(thread + first, {extents[side], staging.depth})
                       : plan::unflatten(thread + first, {staging.depth, extents[side]});
        if (staging.along_terms[side]) std::swap(at[0], at[1]);
        fetches.push_back({side, at[0], inside(side, corner[side] + at[1]), shared(side, at[0], at[1]),
                           b_.variable(zero_)});
      }
    }
    const Size slabs = ceil_div(count_of(loops_.summed), staging.depth);
    where(frame_, frame_.is_not_negative(slabs - 1), [&] { fetch(fetches, 0); });
    frame_.loop(slabs, [&](const Size& slab) {
      for (const Fetch& each : fetches) b_.store(b_.get(each.held), each.place);
      barrier(frame_);
      fetch(fetches, frame_.name(frame_.evaluate(min(slab + 1, slabs - 1)), slabs - 1));
      for (int term = 0; term < staging.depth; ++term) {
        const auto factors = [&](int side) {
          return map_each(places[side], [&](const Size& place) {
            return b_.load(zero_.type(), shared(side, term, place));
          });
        };
        add_products({factors(0), factors(1)});
      }
      barrier(frame_);
    });
    finish();
  }

 private:
  /// An element of each slab that this thread brings into shared memory.
  struct Fetch {
    int side;
    Size term;
    Index own;
    loop::Access place;
    Reg held;
  };

  Size count(int side) const { return count_of(axes_[side]); }

  /// Along one side of the block's tile, the places of one of `threads` threads.
  Index runs(const Size& thread, int threads, int length) const {
    const int run = std::min(loops_.staging->run, length);
    return map_each(ir::axis_range(0, length),
                    [&](int i) { return (thread + i / run * threads) * run + i % run; });
  }

  Index index_among(const plan::LoopAxes& axes, const Size& position) {
    if (axes.size() == 1) return {position};
    return frame_.index_at(frame_.name(frame_.evaluate(position), count_of(axes) - 1), extents_of(axes));
  }

  Index inside(int side, const Size& position) {
    const Size last = count(side) - 1;
    return index_among(axes_[side], provably_at_most(position, last)
                                        ? position
                                        : frame_.name(frame_.evaluate(min(position, last)), last));
  }

  /// Into the space, and then into the terms.
  Index index_at(const Sides<Index>& own, const Index& term) const {
    return ir::substitute(kernel_.index,
                          with(with(with(batch_, axes_[0], own[0]), axes_[1], own[1]), loops_.summed, term));
  }

  Reg factor(int side, const Index& own, const Index& term) {
    Sides<Index> both{Index(axes_[0].size()), Index(axes_[1].size())};
    both[side] = own;
    const Index index = index_at(both, term);
    const size_t rank = node_.types[0].rank();
    const Index own_index = plan::term_index(node_, side, subrange(index, 0, rank), subrange(index, rank));
    return convert(elements_.at(node_.operands[side], own_index), zero_.element());
  }

  /// Terms past the last are zeros in both operands.
  void fetch(const std::vector<Fetch>& fetches, const Size& slab) {
    const Size last = count_of(loops_.summed) - 1;
    const bool is_whole = floor_mod(last + 1, loops_.staging->depth) == 0;
    for (const Fetch& each : fetches) {
      const Size term = slab * loops_.staging->depth + each.term;
      const Size read = is_whole ? term : frame_.name(frame_.evaluate(min(term, last)), last);
      const Reg element = factor(each.side, each.own, index_among(loops_.summed, read));
      const Reg exists = is_whole ? Reg{} : frame_.is_not_negative(last - term);
      b_.set(each.held, exists ? select(exists, element, zero_) : element);
    }
  }

  void add_products(const Sides<Regs>& factors) {
    auto total = totals_.begin();
    for (const Reg left : factors[0]) {
      for (const Reg right : factors[1]) {
        b_.set(*total, multiply_add(left, right, b_.get(*total)));
        ++total;
      }
    }
  }

  void where_inside(int side, int i, const Visit& visit) {
    const Size& position = own_[side][i];
    where(frame_, frame_.is_not_negative(count(side) - 1 - position),
          [&] { visit(index_among(axes_[side], position)); });
  }

  void finish() {
    for (int i = 0; i < loops_.height; ++i) {
      where_inside(0, i, [&](const Index& row) {
        for (int j = 0; j < loops_.width; ++j) {
          where_inside(1, j, [&](const Index& column) {
            const Index index =
                subrange(index_at({row, column}, Index(loops_.summed.size())), 0, node_.types[0].rank());
            finish_sites(elements_, kernel_.work, kernel_.outputs,
                         {{index, {}, {b_.get(totals_[i * loops_.width + j])}}});
          });
        }
      });
    }
  }

  Elements& elements_;
  Frame& frame_;
  loop::Builder& b_;
  const plan::Kernel& kernel_;
  const plan::ThreadProduct& loops_;
  const ir::Node& node_;
  Sides<plan::LoopAxes> axes_;
  ir::SizeBindings batch_;
  Reg zero_;
  Sides<Index> own_;  ///< Its rows and columns.
  Regs totals_;
};

}  // namespace

void emit(Elements& elements, const plan::Kernel& kernel, const plan::ThreadProduct& loops) {
  const int height = loops.height * (loops.staging ? loops.staging->down : 1);
  const int width = loops.width * (loops.staging ? loops.staging->across : 1);
  const size_t rank = loops.batch.size();
  const ir::Shape tiles = joined(extents_of(loops.batch), {ceil_div(count_of(loops.rows), height),
                                                           ceil_div(count_of(loops.columns), width)});
  if (loops.staging) {
    for_each_block(elements.frame(), tiles, [&](const Index& at) {
      Tile(elements, kernel, loops, at).through_shared_memory({at[rank] * height, at[rank + 1] * width});
    });
  } else {
    for_each_thread(elements.frame(), kernel.workers, tiles, [&](const Index& at) {
      Tile(elements, kernel, loops, at).directly(at[rank], at[rank + 1]);
    });
  }
}

}  // namespace ferrule::lower::device
