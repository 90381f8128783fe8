#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/error.hpp"
#include "ir/graph.hpp"
#include "ir/signature.hpp"

namespace ferrule::import {

struct Options {
  /// Asked once for each input, in order, with its position among all of them. A tensor that it returns has
  /// the input's element type; it becomes a constant, and the input leaves the signature.
  std::function<std::optional<Tensor>(int position, const ir::Port& input)> constant_for;
  /// Derivatives will be taken, so what the file says of them is read too.
  bool for_derivatives = false;
  /// If it is set, a reader may leave out the outputs for which it is false, and all that only they need.
  std::function<bool(const std::string& name)> needs_output;
  /// The bound of each extent that is computed from data, or 0 to refuse those.
  int64_t most_extent = 0;
  /// Varying extents that meet are equal in every call, so none is broadcast.
  bool has_equal_extents = false;
  /// If the model is for one call, the sizes of that.
  ir::SizeBindings call_sizes;
};

/// The name of the input that a model which draws random numbers gains.
constexpr std::string_view kSeed = "seed";

struct Model {
  std::string format;                   ///< For people: "ONNX (opset 17)", "StableHLO text".
  std::vector<ir::Function> functions;  ///< `main` first.
  std::string derivative_note;          ///< What a user who asks for derivatives should know, if anything.
  bool is_for_xla = false;  ///< Its framework runs it with XLA, whose roundings are then the ones to keep.
  std::string note;         ///< What any user should know, if anything.
  bool ranks_follow_sizes = false;  ///< With `Options::call_sizes`, an output may have fewer axes.
  /// By a size's name, the one that it has in a saved file, to which a caller's limit answers too.
  std::map<std::string, std::string> other_size_names;
  /// By the name that a SavedModel's clients know a signature by, its function's.
  std::map<std::string, std::string> signatures;
};

/// The value of an input decides a size, so it must be bound to a constant.
class NeedsConstant : public Error {
 public:
  explicit NeedsConstant(std::string input_name, std::string_view other_way_out = {});
  std::string input;
};

/// Lists every operation of a model that cannot be imported, so that one attempt shows them all.
class Unsupported : public Error {
 public:
  struct Operation {
    std::string name;
    int count;
    std::string first_place;
    std::string advice;
  };

  explicit Unsupported(std::vector<Operation> all);
  std::vector<Operation> operations;
};

/// Gathers unsupported operations while a reader looks over a whole model.
class UnsupportedList {
 public:
  void add(std::string_view name, std::string_view place, std::string_view advice = {});
  void throw_if_any() const;

 private:
  std::vector<Unsupported::Operation> operations_;
};

/// A negative axis counts from the end.
int to_axis(int64_t axis, int rank);
/// They must be distinct.
ir::Axes to_axes(const Dims& axes, int rank);

/// Declares the input at `position`, or binds it to the constant that `options` has for it.
ir::Value add_input(ir::Function& function, int position, const ir::Port& input, const Options& options);

/// Reads a model in any supported format, told by its content. Errors name the file.
Model read_model(const std::filesystem::path& path, const Options& options = {});

}  // namespace ferrule::import
