#pragma once

#include <set>

#include "import/import.hpp"
#include "import/rank_cases.hpp"
#include "import/size_finder.hpp"
#include "import/torch/twins.hpp"
#include "interpreter/known_values.hpp"
#include "ir/builder.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::torch {

/// What all the nodes of a program share.
struct Context {
  const ir::Function& function;
  const Options& options;
  RankCase& rank_case;
  interpreter::KnownValues known{};
  SizeFinder finder{function, known, options.most_extent};
  /// A squeeze has dropped an axis that the export's example kept, so the declared shapes no longer hold.
  bool has_other_ranks = false;
  std::map<std::string, ir::Size> symbols{};
  /// Conditions that tracing assumes and asserts, but that the model itself does not need.
  ir::Shape needless_conditions{};

  /// Looks among `symbols`.
  SizeLookup lookup() const {
    return [this](const std::string& name) {
      return symbols.contains(name) ? std::optional(symbols.at(name)) : std::nullopt;
    };
  }
};

/// The names of one graph. Symbolic numbers are scalars.
struct Scope {
  Context& context;
  const Graph& graph;
  std::map<std::string, Handle> handles{};
  Twins twins{};

  /// A number becomes a constant, and None an empty handle.
  Handle handle_of(const Argument& argument) const;
  const TensorMeta& meta_of(const Argument& argument) const;
};

/// An argument's position, or its name in the op's schema. Arguments at their defaults are left out, so only
/// the leading ones have a sure position.
struct Key {
  Key(int index) : position(index) {}    // NOLINT(google-explicit-constructor)
  Key(const char* text) : name(text) {}  // NOLINT(google-explicit-constructor)
  int position = -1;
  std::string_view name;
};

/// PyTorch's conversion. Unlike `convert`, it counts the imaginary part of a truth value, and wraps a float
/// into a narrow integer.
ir::Value cast(ir::Value x, ElementType to);
/// The type that holds both.
ElementType promote(ElementType a, ElementType b);

/// A call as its lowering sees it. Every accessor fails with an Error if the call lacks what is asked for.
class Node {
 public:
  Node(Scope& scope, const Call& call) : scope_(scope), call_(call), read_(call.arguments.size()) {}

  Scope& scope() const { return scope_; }
  const Call& call() const { return call_; }
  ir::Graph& graph() const { return *scope_.context.function.graph; }
  interpreter::KnownValues& known() const { return scope_.context.known; }
  /// As the export declares it. The results of a lowering are converted to these types.
  ElementType result_type(size_t position = 0) const;
  const TensorMeta& result_meta() const;
  bool has_output(size_t position) const {
    return position < call_.outputs.size() && call_.outputs[position].is_named();
  }

  /// Given, and not None.
  bool has(Key key);
  const Argument& argument(Key key);
  Handle handle(Key key) { return scope_.handle_of(argument(key)); }
  Handles handles(Key key);
  const TensorMeta& meta(Key key) { return scope_.meta_of(argument(key)); }
  ir::Value tensor(Key key);
  ir::Value tensor_or_null(Key key) { return has(key) ? tensor(key) : ir::Value{}; }
  ir::Values tensors(Key key);
  /// The first argument with at least one axis: PyTorch lets a scalar have a dim 0.
  ir::Value subject();
  bool has_lent_axis() const { return has_lent_axis_; }
  /// A tensor or a number in the type that the first result is computed in: its own, or F32 for a 16-bit
  /// float. An op that works in place computes in the type of its widest tensor.
  ir::Value operand(Key key);
  ir::Value operand_or_null(Key key) { return has(key) ? operand(key) : ir::Value{}; }
  /// The type in which PyTorch combines two arguments.
  ElementType common_type(Key a, Key b);

  std::optional<ir::Size> try_size(Key key);
  ir::Size size(Key key) { return size_of(argument(key)); }
  ir::Size size(Key key, const ir::Size& fallback) { return has(key) ? size(key) : fallback; }
  /// One number is a list of one, and a missing list is empty.
  ir::Shape sizes(Key key);
  int64_t integer(Key key) { return fixed(size(key)); }
  int64_t integer(Key key, int64_t fallback) { return has(key) ? integer(key) : fallback; }
  Dims integers(Key key) { return map_each(sizes(key), fixed); }
  /// With one entry for each of `count` axes; one number serves for all.
  Dims per_axis(Key key, int count, const Dims& fallback);
  bool flag(Key key, bool fallback = false) { return integer(key, fallback ? 1 : 0) != 0; }
  double number(Key key);
  double number(Key key, double fallback) { return has(key) ? number(key) : fallback; }
  /// One of `choices`, of which the first is the default.
  std::string_view choice(Key key, std::initializer_list<std::string_view> choices);
  /// Of the subject.
  int axis(Key key, int64_t fallback = 0) { return to_axis(integer(key, fallback), subject().rank()); }

  /// For arguments that do not change the result.
  void ignore(std::initializer_list<Key> keys);
  /// An argument that the lowering never asked for might change the result.
  void check_arguments_were_read();

 private:
  static int64_t fixed(const ir::Size& size);
  ir::Size size_of(const Argument& argument);
  [[noreturn]] void fail_as_unknown(ir::Value value) const;

  Scope& scope_;
  const Call& call_;
  std::vector<bool> read_;
  bool has_lent_axis_ = false;
};

}  // namespace ferrule::import::torch
