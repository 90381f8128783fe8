// Sequences and optionals, which exist only while a model is imported. A sequence's length must be fixed,
// unless a loop has made it, or a split into single slices.
#include "import/onnx/operators.hpp"
#include "library/indexing.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Value;
using ir::Values;

Items sequence_of(Values tensors) { return {Item{.sequence = std::move(tensors)}}; }

/// An input, or else `last`, which is also the highest allowed.
int64_t position_in_sequence(Node& node, int input, int64_t last) {
  const int64_t length = node.sequence(0).length().constant();
  const Dims given = node.has_input(input) ? node.known_integers(input) : Dims{last};
  if (given.size() != 1 || given[0] < -length || given[0] > last || last < 0) {
    fail("there is no position {} in a sequence of {}", fmt::join(given, ","), length);
  }
  return given[0] < 0 ? given[0] + length : given[0];
}

Value element_at(Node& node) {
  if (const Item& list = node.sequence(0); list.stacked) {
    // What was just appended is read without joining it to the others.
    const std::optional<ir::Shape> known = node.try_sizes(1);
    const ir::Size behind = known && known->size() == 1 ? -known->front() : 0;
    if (provably_at_most(1, behind) && behind.is_constant() && behind.constant() <= list.sequence->size())
      return list.sequence->end()[-behind.constant()];
    return take(list.as_stack(), 0, library::from_start(node.scalar_input(1), list.length()));
  }
  const Values tensors = node.sequence(0).elements();
  const bool is_even = !tensors.empty() &&
                       std::ranges::all_of(tensors, [&](Value x) { return x.type() == tensors[0].type(); });
  if (is_even && !node.context().known.constant(node.input(1))) {
    return take(stack(tensors, 0), 0, library::from_start(node.scalar_input(1), std::ssize(tensors)));
  }
  return tensors[position_in_sequence(node, 1, std::ssize(tensors) - 1)];
}

Items insert(Node& node) {
  if (Item list = node.sequence(0); !node.has_input(2)) {
    list.sequence->push_back(node.input(1));
    return {list};
  }
  Values tensors = node.sequence(0).elements();
  tensors.insert(tensors.begin() + position_in_sequence(node, 2, std::ssize(tensors)), node.input(1));
  return sequence_of(tensors);
}

Items erase(Node& node) {
  Values tensors = node.sequence(0).elements();
  tensors.erase(tensors.begin() + position_in_sequence(node, 1, std::ssize(tensors) - 1));
  return sequence_of(tensors);
}

/// A list of ones may vary in length, as PyTorch's exporter makes it for `repeat_interleave`.
bool splits_into_ones(Node& node, const ir::Size& extent) {
  if (!node.has_input(1)) return true;
  const Value lengths = node.input(1);
  if (lengths.rank() > 0 && (!lengths.as<ir::Broadcast>() || ir::is_static(lengths.shape()))) return false;
  if (node.context().known.sizes(lengths.rank() > 0 ? lengths.operand(0) : lengths) != ir::Shape{1})
    return false;
  if (lengths.rank() > 0)
    node.require(equals(lengths.extent(0), extent), "{0} parts of length 1 do not fill an axis of {1}",
                 {lengths.extent(0), extent});
  return true;
}

Items split_to_sequence(Node& node) {
  const Value x = node.input(0);
  const int axis = node.axis(0);
  const bool keeps_axis = node.flag("keepdims", true) || node.has_input(1);
  if (!x.extent(axis).is_constant() && splits_into_ones(node, x.extent(axis))) {
    const Value slices = move_axis(x, axis, 0);
    return {Item{.sequence = Values{}, .stacked = keeps_axis ? expand_axes(slices, {axis + 1}) : slices}};
  }
  if (node.has_input(1) && node.input(1).rank() > 0)
    return sequence_of(library::split(x, axis, node.sizes(1)));
  const Values parts =
      library::split(x, axis, library::equal_lengths(x.extent(axis), node.has_input(1) ? node.size(1) : 1));
  return sequence_of(keeps_axis ? parts : map_each(parts, [&](Value part) { return squeeze(part, {axis}); }));
}

Value concatenate(Node& node) {
  const Item& list = node.sequence(0);
  const Values& tensors = *list.sequence;
  if (tensors.empty() && !list.stacked) fail("the sequence is empty");
  const bool is_new = node.flag("new_axis", false);
  if (list.joined_axis && !is_new && to_axis(node.integer("axis"), list.stacked.rank()) == *list.joined_axis)
    return concat(joined({list.stacked}, tensors), *list.joined_axis);
  list.check_even();
  const int rank = list.stacked ? list.stacked.rank() - 1 : tensors[0].rank();
  const int axis = to_axis(node.integer("axis"), rank + (is_new ? 1 : 0));
  Values pieces = is_new ? map_each(tensors, [&](Value x) { return expand_axes(x, {axis}); }) : tensors;
  if (list.stacked) {
    const Value moved = move_axis(list.stacked, 0, axis);
    pieces.insert(pieces.begin(), is_new ? moved
                                         : library::regroup(moved, axis, axis + 2,
                                                            {moved.extent(axis) * moved.extent(axis + 1)}));
  }
  return concat(pieces, axis);
}

Items map_sequence(Node& node) {
  const Subgraph body = node.subgraph("body");
  const size_t length = node.sequence(0).elements().size();
  const Items given = map_each(
      node.items(), [](const Item& item) { return item.sequence ? sequence_of(item.elements())[0] : item; });
  Items results(node.output_count(), Item{.sequence = Values{}});
  for (size_t i = 0; i < length; ++i) {
    const Values made = to_tensors(body(map_each(given, [&](const Item& item) {
      if (item.sequence && item.sequence->size() != length) fail("its sequences differ in length");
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
      {"SequenceLength", 11, [](Node& node) { return size_value(node.graph(), node.sequence(0).length()); }},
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
