// Reductions, with a thread or a group of threads for each total. The order of the terms is fixed.
#include "lower/device/kernels.hpp"
#include "lower/totals.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::device {
namespace {

class Reduction {
 public:
  Reduction(Elements& elements, const plan::Kernel& kernel, const plan::ThreadReduction& loops)
      : elements_(elements),
        frame_(elements.frame()),
        b_(frame_.builder()),
        kernel_(kernel),
        loops_(loops),
        totals_(elements, kernel) {}

  void by_threads() const {
    for_each_thread(frame_, kernel_.workers, extents_of(loops_.kept), [&](const Index& kept) {
      const Regs totals = variables();
      accumulate(totals, kept, 0);
      finish(kept, read(totals));
    });
  }

  void by_groups() const {
    const Size count = count_of(loops_.kept);
    const int groups = kernel_.workers / loops_.group;
    const Size thread = thread_of(frame_, kernel_);
    const bool is_adjacent = loops_.is_group_adjacent;
    const Index place = frame_.index_at(
        thread, is_adjacent ? ir::Shape{groups, loops_.group} : ir::Shape{loops_.group, groups});
    const Size& member = place[is_adjacent ? 1 : 0];
    const Size& group = place[is_adjacent ? 0 : 1];
    for_each_block(frame_, {ceil_div(count, groups)}, [&](const Index& turn) {
      const Size position = turn[0] * groups + group;
      const Reg exists = frame_.is_not_negative(count - 1 - position);
      const auto kept = [&] {
        return frame_.index_at(frame_.name(frame_.evaluate(position), count - 1), extents_of(loops_.kept));
      };
      const Regs totals = variables();
      where(frame_, exists, [&] { accumulate(totals, kept(), member); });
      combine(totals, thread, member, is_adjacent ? 1 : groups);
      where(frame_, both(exists, frame_.is_not_negative(-member)), [&] { finish(kept(), read(totals)); });
    });
  }

 private:
  Regs variables() const {
    return map_each(totals_.initial(), [&](Reg start) { return b_.variable(start); });
  }

  void set(const Regs& variables, const Regs& values) const {
    for (size_t k = 0; k < values.size(); ++k) b_.set(variables[k], values[k]);
  }

  Index index_at(const Index& kept, const Index& term) const {
    return ir::substitute(kernel_.index, with(with({}, loops_.kept, kept), loops_.terms, term));
  }

  /// The terms that fall to this member of its group.
  void accumulate(const Regs& totals, const Index& kept, const Size& member) const {
    const ir::Shape shape = extents_of(loops_.terms);
    const auto take = [&](const Regs& sums, const Index& term) {
      set(sums, totals_.with_next_term(read(sums), index_at(kept, term)));
    };
    if (loops_.group == 1 && loops_.block == 0)
      return frame_.shared_loop(shape, [&](const Index& term) { take(totals, term); });
    const Size count = element_count(shape);
    const Size own = ceil_div(count - member, loops_.group);
    const auto run = [&](const Regs& sums, const Size& first, const Size& turns) {
      frame_.loop(turns, [&](const Size& i) {
        const Reg position = frame_.evaluate((first + i) * loops_.group + member);
        take(sums, frame_.index_at(frame_.name(position, count - 1), shape));
      });
    };
    if (loops_.block == 0) return run(totals, 0, own);
    frame_.loop(ceil_div(own, loops_.block), [&](const Size& block) {
      const Regs part = variables();
      run(part, block * loops_.block, min(own - block * loops_.block, loops_.block));
      set(totals, totals_.combined(read(totals), read(part)));
    });
  }

  /// Leaves the group's totals with its first member. The members lie `stride` threads apart.
  void combine(const Regs& totals, const Size& thread, const Size& member, int stride) const {
    const auto publish = [&] {
      for (size_t k = 0; k < totals.size(); ++k)
        b_.store(b_.get(totals[k]), in_scratch(frame_, kernel_, k, thread));
    };
    publish();
    barrier(frame_);
    for (int left = loops_.group; left > 1;) {
      const int fan_in = left <= 2 * loops_.fan_in ? left : loops_.fan_in;
      left /= fan_in;
      where(frame_, frame_.is_not_negative(left - 1 - member), [&] {
        frame_.loop(fan_in - 1, [&](const Size& i) {
          Regs others;
          for (size_t k = 0; k < totals.size(); ++k)
            others.push_back(
                b_.load(totals[k].type(), in_scratch(frame_, kernel_, k, thread + (i + 1) * left * stride)));
          set(totals, totals_.combined(read(totals), others));
        });
        if (left > 1) publish();
      });
      barrier(frame_);
    }
  }

  void finish(const Index& kept, const Regs& totals) const {
    const Index index = index_at(kept, Index(loops_.terms.size()));
    finish_sites(elements_, kernel_.work, kernel_.outputs,
                 {{subrange(index, 0, kernel_.work.space().size()), {}, totals}});
  }

  Elements& elements_;
  Frame& frame_;
  loop::Builder& b_;
  const plan::Kernel& kernel_;
  const plan::ThreadReduction& loops_;
  Totals totals_;
};

}  // namespace

void emit(Elements& elements, const plan::Kernel& kernel, const plan::ThreadReduction& loops) {
  const Reduction reduction(elements, kernel, loops);
  loops.group == 1 ? reduction.by_threads() : reduction.by_groups();
}

}  // namespace ferrule::lower::device
