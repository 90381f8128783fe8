// The program that a plan is lowered into: its functions and its data, each once.
#pragma once

#include <map>

#include "lower/frame.hpp"
#include "plan/plan.hpp"

namespace ferrule::lower {

/// A finished function, and what its callers must pass.
struct Callee {
  int64_t number;
  loop::Type result;
  std::vector<Capture> captures;

  Regs arguments_from(Frame& caller) const;
  Reg call_from(Frame& caller) const { return caller.builder().call(number, result, arguments_from(caller)); }
};

/// The name by which a kernel captures the pointer for one of its arguments.
std::string argument_name(int argument);

class ProgramBuilder {
 public:
  explicit ProgramBuilder(const plan::Plan& plan, bool is_for_gpu = false)
      : plan_(plan), is_for_gpu_(is_for_gpu), kernels_(plan.kernels.size()) {}

  const plan::Plan& plan() const { return plan_; }
  const Callee& kernel(int number);
  /// Tells a new frame what kind of processor it is for.
  void suit(Frame& frame) const;
  /// With `launch`, it is a kernel that a GPU's driver launches.
  Callee finish(Frame& frame, std::string name, int tier, loop::Type result = loop::kNothing,
                const plan::Launch* launch = nullptr);
  /// A function that serves several steps keeps the notes of the first.
  void annotate(const Callee& callee, const std::function<loop::Notes()>& make);

  int64_t data_offset(const Tensor& contents);
  int64_t data_offset(const Tensor& contents, loop::Notes notes);
  Reg data_address(Frame& frame, const Tensor& contents);

  int64_t data_bytes() const { return program_.data.bytes; }
  loop::Program take() { return std::move(program_); }

 private:
  const plan::Plan& plan_;
  bool is_for_gpu_;
  loop::Program program_;
  std::vector<std::optional<Callee>> kernels_;
  std::unordered_multimap<size_t, int64_t> functions_;  ///< By hash.
  std::unordered_multimap<size_t, size_t> pieces_;      ///< Likewise.
};

}  // namespace ferrule::lower
