// The control flow and the scalar code of an entry, which every kind of processor has.
#pragma once

#include "lower/addresses.hpp"
#include "lower/elements.hpp"

namespace ferrule::lower {

/// What the functions of one entry share.
struct Common {
  const plan::Entry& entry;
  ProgramBuilder& program;
  Addresses& addresses;
  plan::Leaves leaves;  ///< The indices of all loops, and the places that the step at hand reads.
};

/// Emits steps into one function.
class StepEmitter {
 public:
  StepEmitter(Common& common, Frame& frame);
  StepEmitter(const StepEmitter&) = delete;
  StepEmitter& operator=(const StepEmitter&) = delete;
  virtual ~StepEmitter() = default;

  virtual void emit_block(const plan::Block& block);

 protected:
  using Turn = std::function<void(const Index&)>;

  // Steps that only some processors have.

  virtual void emit(const plan::Call& action, const plan::Step& step);
  virtual void emit(const plan::Copy& action, const plan::Step& step);
  virtual void emit(const plan::Stage& action, const plan::Step& step);
  virtual void emit(const plan::Launch& action, const plan::Step& step);

  /// The one element of `access`, which decides a loop or a branch.
  virtual Reg decision(const plan::Access& access);
  /// The flag that ends a loop early, if this processor can see it.
  virtual Reg cancel_flag();
  virtual void repeat(const plan::Repeat& action, const Turn& turn);
  /// Fills the function of a Part, and returns whether that has a status.
  virtual bool fill_part(Frame& part, const plan::Block& block) = 0;

  void emit_step(const plan::Step& step);
  /// Binds what the kernel's function needs, and lets `invoke` call it, unless there is no work.
  void call_kernel(const plan::Call& action, const plan::Step& step,
                   const std::function<void(const Callee&)>& invoke);
  /// For the tile at this position, which begins after so many quanta of the rows before `end`.
  void emit_tile(const plan::RowTile& tile, const plan::Block& block, const Index& fixed, const Size& quanta,
                 const Size& end);
  Callee finish(Frame& frame, const plan::Step& step, loop::Type result);
  void leave_unless_ok(Reg status);

  Common& common_;
  Frame& frame_;
  loop::Builder& b_;

 private:
  void emit(const plan::Scalars& action, const plan::Step& step);
  void emit(const plan::Part& action, const plan::Step& step);
  void emit(const plan::Check& action, const plan::Step& step);
  void emit(const plan::Repeat& action, const plan::Step& step);
  void emit(const plan::While& action, const plan::Step& step);
  void emit(const plan::Branch& action, const plan::Step& step);

  void reading(const plan::Step& step, const std::function<void()>& action);
  void check(const ir::Require& constraint, std::optional<ferrule_status> status = std::nullopt);
  void emit_cases(const std::vector<plan::Block>& cases, Reg choice, size_t position);

  /// For all scalar code, so that what one step has in a register, the next need not load or compute again.
  Elements scalars_;
};

}  // namespace ferrule::lower
