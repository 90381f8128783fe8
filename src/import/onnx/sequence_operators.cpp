// Sequences and optionals, which exist only while a model is imported: their lengths must be known.
#include "import/onnx/operators.hpp"
#include "library/indexing.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Value;
using ir::Values;

Items sequence_of(Values tensors) { return {Item{.sequence = std::move(tensors)}}; }

/// An input, or else `last`, which is also the highest allowed.
int64_t position_in_sequence(Node& node, int input, int64_t last) {
  const int64_t length = std::ssize(node.sequence(0));
  const Dims given = node.has_input(input) ? node.known_integers(input) : Dims{last};
  if (given.size() != 1 || given[0] < -length || given[0] > last || last < 0) {
    fail("there is no position {} in a sequence of {}", fmt::join(given, ","), length);
  }
  return given[0] < 0 ? given[0] + length : given[0];
}

Value element_at(Node& node) {
  const Values& tensors = node.sequence(0);
  const bool is_even = !tensors.empty() &&
                       std::ranges::all_of(tensors, [&](Value x) { return x.type() == tensors[0].type(); });
  if (is_even && !node.context().known.constant(node.input(1))) {
    return take(stack(tensors, 0), 0, library::from_start(node.scalar_input(1), std::ssize(tensors)));
  }
  return tensors[position_in_sequence(node, 1, std::ssize(tensors) - 1)];
}

Items insert(Node& node) {
  Values tensors = node.sequence(0);
  tensors.insert(tensors.begin() + position_in_sequence(node, 2, std::ssize(tensors)), node.input(1));
  return sequence_of(tensors);
}

Items erase(Node& node) {
  Values tensors = node.sequence(0);
  tensors.erase(tensors.begin() + position_in_sequence(node, 1, std::ssize(tensors) - 1));
  return sequence_of(tensors);
}

Items split_to_sequence(Node& node) {
  const Value x = node.input(0);
  const int axis = node.axis(0);
  const bool keeps_axis = node.flag("keepdims", true) || node.has_input(1);
  if (node.has_input(1) && node.input(1).rank() > 0)
    return sequence_of(library::split(x, axis, node.sizes(1)));
  const Values parts =
      library::split(x, axis, library::equal_lengths(x.extent(axis), node.has_input(1) ? node.size(1) : 1));
  return sequence_of(keeps_axis ? parts : map_each(parts, [&](Value part) { return squeeze(part, {axis}); }));
}

Value concatenate(Node& node) {
  const Values& tensors = node.sequence(0);
  if (tensors.empty()) fail("the sequence is empty");
  const bool is_new = node.flag("new_axis", false);
  const int axis = to_axis(node.integer("axis"), tensors[0].rank() + (is_new ? 1 : 0));
  return is_new ? stack(tensors, axis) : concat(tensors, axis);
}

Items map_sequence(Node& node) {
  const Subgraph body = node.subgraph("body");
  Items results(node.output_count(), Item{.sequence = Values{}});
  for (size_t i = 0; i < node.sequence(0).size(); ++i) {
    const Values made = to_tensors(body(map_each(node.items(), [&](const Item& item) {
      if (item.sequence && item.sequence->size() != node.sequence(0).size())
        fail("its sequences differ in length");
      return item.sequence ? Item{(*item.sequence)[i]} : item;
    })));
    if (made.size() != results.size()) fail("its body gives {} results, not {}", made.size(), results.size());
    for (size_t k = 0; k < made.size(); ++k) results[k].sequence->push_back(made[k]);
  }
  return results;
}

Items empty_sequence(Node& node) {
  node.ignore({"dtype"});
  return sequence_of({});
}

Items make_optional(Node& node) {
  node.ignore({"type"});
  return node.has_input(0) ? node.items() : Items(1);
}

Items optional_element(Node& node) {
  if (!node.has_input(0)) fail("the optional is empty");
  return node.items();
}

}  // namespace

OperatorTable sequence_operators() {
  return {
      {"SequenceEmpty", 11, empty_sequence},
      {"SequenceConstruct", 11, [](Node& node) { return sequence_of(node.inputs()); }},
      {"SequenceLength", 11,
       [](Node& node) { return size_value(node.graph(), std::ssize(node.sequence(0))); }},
      {"SequenceAt", 11, element_at},
      {"SequenceInsert", 11, insert},
      {"SequenceErase", 11, erase},
      {"SplitToSequence", 11, split_to_sequence},
      {"ConcatFromSequence", 11, concatenate},
      {"SequenceMap", 17, map_sequence},
      {"Optional", 15, make_optional},
      {"OptionalGetElement", 15, optional_element},
      {"OptionalHasElement", 15,
       [](Node& node) { return scalar(node.graph(), ElementType::Bool, node.has_input(0) ? 1 : 0); }},
  };
}

}  // namespace ferrule::import::onnx
