// The parts of a .pt2 archive's JSON that bear on a program's meaning.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/element_type.hpp"

namespace ferrule::import::torch {

struct Graph;

struct Argument {
  enum class Kind : uint8_t {
    None,
    Tensor,
    SymInt,
    SymFloat,
    SymBool,
    Int,
    Float,
    Bool,
    Complex,
    Text,
    List,
    Graph
  };

  Kind kind = Kind::None;
  std::string text;     ///< Also the name of a tensor or a symbolic number.
  int64_t integer = 0;  ///< Also a Bool, or a code such as a dtype's.
  double number = 0;
  double imaginary = 0;
  std::vector<Argument> items;
  std::shared_ptr<const torch::Graph> graph;

  bool is_named() const { return kind >= Kind::Tensor && kind <= Kind::SymBool; }
};

struct Extent {
  int64_t example = 0;     ///< Its value in the export's example, or -1 if it depends on data.
  std::string expression;  ///< Empty if it is fixed.
  bool operator==(const Extent&) const = default;
};

struct TensorMeta {
  int64_t dtype = 0;
  std::vector<Extent> sizes;
  std::vector<Extent> strides;
  Extent offset;
  bool is_dense = true;

  /// Fails, naming the type, if there is none for it.
  ElementType element() const;
  bool operator==(const TensorMeta&) const = default;
};

struct Call {
  std::string target;  ///< "aten.add.Tensor", "_operator.mul", "higher_order.cond"
  std::vector<std::pair<std::string, Argument>> arguments;
  std::vector<Argument> outputs;  ///< With lists flattened.
  std::string place;
};

struct Graph {
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  std::vector<Call> calls;
  std::map<std::string, TensorMeta> tensors;
  std::map<std::string, Extent> integers;
};

/// What an input or an output of the graph is: "parameter", "user_input", "buffer_mutation", ...
struct Role {
  std::string kind;
  std::string name;  ///< Of the parameter, buffer, constant or input that it concerns.
};

struct Program {
  Graph graph;
  std::vector<Role> input_roles;
  std::vector<Role> output_roles;
  std::vector<std::string> result_names;  ///< "result", "result.0", "result.logits"
  std::map<std::string, std::pair<std::optional<int64_t>, std::optional<int64_t>>> ranges;
  std::vector<std::string> guards;  ///< Python conditions on the inputs' shapes.
  std::string torch_version;
  bool is_decomposed = false;
};

struct StoredTensor {
  std::string entry;
  bool is_pickled;
  TensorMeta meta;
  bool operator==(const StoredTensor&) const = default;
};

Program parse_program(std::string_view json);
std::map<std::string, StoredTensor> parse_stored_tensors(std::string_view json);
std::map<std::string, std::string> parse_size_names(std::string_view json);

}  // namespace ferrule::import::torch
