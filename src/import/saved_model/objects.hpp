// What a SavedModel holds: its functions with their signatures, and the values that they captured.
#pragma once

#include <optional>

#include "import/saved_model/checkpoint.hpp"
#include "import/saved_model/plan.hpp"
#include "ir/graph.hpp"

namespace ferrule::import::saved_model {

/// One tensor of a function's arguments or results.
struct Leaf {
  std::string name;
  std::string path;  ///< In the structure: "['logits'][0]".
  ElementType element;
  Dims dims;
};

struct ConcreteFunction {
  std::string name;
  Plan plan;
  std::vector<Leaf> inputs;
  std::vector<Leaf> outputs;
  Dims captured;  ///< Nodes of the object graph.
  bool is_signature = true;
};

class Objects {
 public:
  Objects(std::filesystem::path folder, std::string_view bytes);

  /// The signatures, with the default first, and then any other trace of the root object's functions.
  std::vector<ConcreteFunction> functions() const;
  /// A weight for a variable, or else a constant.
  ir::Value captured_value(ir::Graph& graph, int64_t node);

 private:
  Message object(int64_t node) const;
  const NamedTensor& variable_at(int64_t node);
  std::map<std::string, int64_t> children_of(int64_t node) const;
  ConcreteFunction concrete(std::string name, std::string_view definition) const;

  std::filesystem::path folder_;
  Library library_;
  std::vector<std::string_view> graph_nodes_;
  std::vector<std::string_view> objects_;
  std::map<std::string, std::string_view> concrete_functions_;
  std::optional<Checkpoint> checkpoint_;
  std::map<int64_t, NamedTensor> values_;
};

}  // namespace ferrule::import::saved_model
