// Large products and convolutions, whose operands pass through shared memory. While a block multiplies one
// slab of terms, its threads are already fetching the next.
#include "lower/device/register_tile.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::device {
namespace {

/// An element of each slab that this thread brings into shared memory.
struct Fetch {
  int side;
  Size term;
  Index own;
  loop::Access place;
  Reg held;
};

/// One tile of a block.
class StagedTile {
 public:
  StagedTile(Elements& elements, const plan::Kernel& kernel, const plan::ThreadProduct& loops,
             const plan::ThreadProduct::Staging& staging, const Index& at)
      : frame_(elements.frame()),
        b_(frame_.builder()),
        kernel_(kernel),
        loops_(loops),
        staging_(staging),
        thread_(thread_of(frame_, kernel)),
        extents_{staging.down * loops.height, staging.across * loops.width},
        corner_{at[loops.batch.size()] * extents_[0], at.back() * extents_[1]},
        places_{places(floor_div(thread_, staging.across), staging.down, loops.height),
                places(floor_mod(thread_, staging.across), staging.across, loops.width)},
        tile_(elements, kernel, loops, at, {from_corner(0), from_corner(1)}) {
    for (const int side : {0, 1}) {
      for (int first = 0; first < staging.depth * extents_[side]; first += kernel.workers)
        add_fetch(side, thread_ + first);
    }
  }

  void emit() const {
    const Size slabs = ceil_div(count_of(loops_.summed), staging_.depth);
    where(frame_, frame_.is_not_negative(slabs - 1), [&] { fetch(0); });
    frame_.loop(slabs, [&](const Size& slab) {
      for (const Fetch& each : fetches_) b_.store(b_.get(each.held), each.place);
      barrier(frame_);
      fetch(frame_.name(frame_.evaluate(min(slab + 1, slabs - 1)), slabs - 1));
      for (int term = 0; term < staging_.depth; ++term) {
        const auto factors = [&](int side) {
          return map_each(places_[side], [&](const Size& place) {
            return b_.load(tile_.zero().type(), shared(side, term, place));
          });
        };
        tile_.add_products({factors(0), factors(1)});
      }
      barrier(frame_);
    });
    tile_.finish();
  }

 private:
  Index places(const Size& thread, int threads, int length) const {
    return runs_of(frame_.name(frame_.evaluate(thread), threads - 1), threads, length, staging_.run);
  }

  Index from_corner(int side) const {
    return map_each(places_[side], [&](const Size& place) { return corner_[side] + place; });
  }

  loop::Access shared(int side, const Size& term, const Size& place) const {
    return in_scratch(frame_, kernel_, side, term * (extents_[side] + staging_.padding) + place);
  }

  void add_fetch(int side, const Size& position) {
    Index at = staging_.along_terms[side] ? plan::unflatten(position, {extents_[side], staging_.depth})
                                          : plan::unflatten(position, {staging_.depth, extents_[side]});
    if (staging_.along_terms[side]) std::swap(at[0], at[1]);
    fetches_.push_back({side, at[0], tile_.inside(side, corner_[side] + at[1]), shared(side, at[0], at[1]),
                        b_.variable(tile_.zero())});
  }

  /// Terms past the last are zeros in both operands.
  void fetch(const Size& slab) const {
    const Size last = count_of(loops_.summed) - 1;
    const bool is_whole = floor_mod(last + 1, staging_.depth) == 0;
    for (const Fetch& each : fetches_) {
      const Size term = slab * staging_.depth + each.term;
      const Size read = is_whole ? term : frame_.name(frame_.evaluate(min(term, last)), last);
      const Reg element = tile_.factor(each.side, kernel_.work.anchors[0]->operands[each.side], each.own,
                                       tile_.index_among(loops_.summed, read));
      const Reg exists = is_whole ? Reg{} : frame_.is_not_negative(last - term);
      b_.set(each.held, exists ? select(exists, element, tile_.zero()) : element);
    }
  }

  Frame& frame_;
  loop::Builder& b_;
  const plan::Kernel& kernel_;
  const plan::ThreadProduct& loops_;
  const plan::ThreadProduct::Staging& staging_;
  Size thread_;
  Sides<int> extents_;
  Sides<Size> corner_;
  Sides<Index> places_;  ///< This thread's, in the block's tile.
  RegisterTile tile_;
  std::vector<Fetch> fetches_;
};

}  // namespace

void emit_staged(Elements& elements, const plan::Kernel& kernel, const plan::ThreadProduct& loops,
                 const plan::ThreadProduct::Staging& staging) {
  const ir::Shape tiles =
      joined(extents_of(loops.batch), {ceil_div(count_of(loops.rows), loops.height * staging.down),
                                       ceil_div(count_of(loops.columns), loops.width * staging.across)});
  for_each_block(elements.frame(), tiles,
                 [&](const Index& at) { StagedTile(elements, kernel, loops, staging, at).emit(); });
}

}  // namespace ferrule::lower::device
