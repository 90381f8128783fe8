#include "library/einsum.hpp"

#include <cctype>

#include "library/indexing.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;

/// A letter is its code. The axes under `...` are negative, and end with -1.
using Labels = std::vector<int>;

struct Labelled {
  Value value;
  Labels labels;

  int axis_of(int label) const { return static_cast<int>(std::ranges::find(labels, label) - labels.begin()); }
};

int letter_count(std::string_view text) {
  return static_cast<int>(std::ranges::count_if(text, [](char c) { return c != '.'; }));
}

Labels parse(std::string_view text, int unnamed) {
  Labels labels;
  while (!text.empty()) {
    const bool is_dots = text.starts_with("...");
    if (!is_dots && std::isalpha(static_cast<unsigned char>(text[0])) == 0)
      fail("the equation has a stray '{}'", text[0]);
    labels = joined(labels, is_dots ? axis_range(-unnamed, 0) : Labels{text[0]});
    text.remove_prefix(is_dots ? 3 : 1);
  }
  return labels;
}

Labelled without_repeats(Labelled x) {
  for (int k = 0; k < x.labels.size(); ++k) {
    const int first = x.axis_of(x.labels[k]);
    if (first == k) continue;
    return without_repeats({diagonal_of(x.value, first, k, 0),
                            joined(pick(x.labels, other_axes(x.value.rank(), {first, k})), {x.labels[k]})});
  }
  return x;
}

/// Sums over the axes for which `goes` holds.
Labelled without(const Labelled& x, const std::function<bool(int axis)>& goes) {
  Axes axes = axis_range(0, x.value.rank());
  std::erase_if(axes, std::not_fn(goes));
  return {sum(x.value, axes), pick(x.labels, other_axes(x.value.rank(), axes))};
}

/// Drops what neither `other` nor a later step needs, and extents of 1 that broadcast against `other`.
Labelled trimmed(const Labelled& x, const Labelled& other, const Labels& needed) {
  return without(x, [&](int axis) {
    const int label = x.labels[axis];
    if (!contains(other.labels, label)) return !contains(needed, label);
    return x.value.extent(axis) == 1 && other.value.extent(other.axis_of(label)) != 1;
  });
}

Labelled contract(Labelled left, Labelled right, const Labels& needed) {
  for (int round = 0; round < 2; ++round) {  // Dropping a broadcast axis may leave its twin unneeded.
    left = trimmed(left, right, needed);
    right = trimmed(right, left, needed);
  }
  Dot axes;
  for (const int label : left.labels) {
    if (!contains(right.labels, label)) continue;
    (contains(needed, label) ? axes.left_batch : axes.left_contracted).push_back(left.axis_of(label));
    (contains(needed, label) ? axes.right_batch : axes.right_contracted).push_back(right.axis_of(label));
  }
  const Axes left_free = other_axes(left.value.rank(), joined(axes.left_batch, axes.left_contracted));
  const Axes right_free = other_axes(right.value.rank(), joined(axes.right_batch, axes.right_contracted));
  return {dot(left.value, right.value, axes),
          joined(pick(left.labels, joined(axes.left_batch, left_free)), pick(right.labels, right_free))};
}

}  // namespace

Value einsum(std::string_view equation, const Values& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string sources = text.substr(0, arrow) + ",";
  if (std::ranges::count(sources, ',') != operands.size())
    fail("the equation '{}' does not have {} operand(s)", equation, operands.size());
  std::vector<Labelled> terms;
  Labels all;
  int most_unnamed = 0;
  size_t start = 0;
  for (const Value operand : operands) {
    const std::string term = sources.substr(start, sources.find(',', start) - start);
    start += term.size() + 1;
    const int unnamed = std::max(operand.rank() - letter_count(term), 0);
    const Labels labels = parse(term, unnamed);
    if (labels.size() != operand.rank()) fail("'{}' does not suit {}", term, to_string(operand.type()));
    most_unnamed = std::max(most_unnamed, unnamed);
    all = joined(all, labels);
    terms.push_back(without_repeats({operand, labels}));
  }
  Labels wanted = parse(arrow == std::string::npos ? "..." : text.substr(arrow + 2), most_unnamed);
  for (int letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
    if (std::ranges::count(all, letter) == 1) wanted.push_back(letter);
  }
  Labelled result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed = wanted;
    for (const Labelled& later : subrange(terms, i + 1)) needed = joined(needed, later.labels);
    result = contract(result, terms[i], needed);
  }
  result = without(result, [&](int axis) { return !contains(wanted, result.labels[axis]); });
  if (!std::ranges::is_permutation(wanted, result.labels))
    fail("the result of '{}' has a letter twice, or one that no operand has", equation);
  return transpose(result.value, map_each(wanted, [&](int label) { return result.axis_of(label); }));
}

Value diagonal_of(Value x, int first, int second, int64_t offset) {
  const Axes rest = other_axes(x.rank(), {first, second});
  const int axis = static_cast<int>(rest.size());
  const Size& width = x.extent(second);
  const Size length =
      max(min(x.extent(first) + std::min<int64_t>(offset, 0), width - std::max<int64_t>(offset, 0)), 0);
  const Value flat =
      regroup(transpose(x, joined(rest, {first, second})), axis, axis + 2, {x.extent(first) * width});
  const Size start = length == 0 ? 0 : (offset < 0 ? width * -offset : offset);
  if (width.is_constant()) return slice_axis(flat, axis, start, length, width.constant() + 1);
  Graph& graph = x.graph();
  return take(flat, axis, positions(graph, length) * size_value(graph, width + 1) + size_value(graph, start));
}

}  // namespace ferrule::library
