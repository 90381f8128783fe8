// A package's functions as both protocols show them. Neither has complex numbers, so such an array is one of
// reals with a last axis of 2.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ferrule/model.hpp"
#include "support/tensor.hpp"

namespace ferrule::serve {

struct Port {
  std::string name;    ///< Valid UTF-8, and unlike the others'.
  std::string quoted;  ///< The name as JSON.
  ElementType type;
  Dims dims;  ///< -1 where an extent varies.
};

struct Argument {
  /// Takes elements of this type where they lie, if they are aligned. They must outlive the call.
  void borrow(std::string_view raw, ElementType type);

  Dims dims;
  std::vector<std::byte> bytes;  ///< Unless they are borrowed.
  const void* borrowed = nullptr;
};

struct Result {
  Dims dims;
  Array array;  ///< Longer than `dims` says, where an extent depends on data.

  std::string_view bytes() const;
};

class Signature {
 public:
  /// Outputs whose names begin with `hidden_prefix` lose it.
  Signature(Function function, std::string_view hidden_prefix);

  std::string_view name() const { return function_.info().name; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  /// Positions by name. The error lists the names.
  size_t find_input(std::string_view name) const;
  size_t find_output(std::string_view name) const;
  /// Fails unless `given` has each input's position once.
  void check_complete(const std::vector<size_t>& given) const;

  std::vector<Result> call(const std::vector<Argument>& arguments, State state, int64_t most_bytes,
                           const volatile int32_t* cancel) const;

 private:
  Function function_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace ferrule::serve
