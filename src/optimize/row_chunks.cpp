#include "optimize/row_chunks.hpp"

#include "ir/axis_map.hpp"
#include "ir/builder.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// What an unknown extent counts as.
constexpr double kModerate = 16;
/// So many terms of a product take about as long as one other operation on an element.
constexpr double kTermsInOperation = 4;

double moderate_count(const Shape& shape) {
  double count = 1;
  for (const Size& extent : shape)
    count *= extent.is_constant() ? static_cast<double>(extent.constant()) : kModerate;
  return count;
}

bool is_view(const Node& node) {
  return node.as<Iota>() || node.as<Broadcast>() || node.as<Reshape>() || node.as<Transpose>() ||
         node.as<Slice>() || node.as<Windows>();
}

/// `op`, for a result that has `extent` along `axis`.
Op resized(Op op, int axis, int rank, const Size& extent) {
  if (auto* iota = std::get_if<Iota>(&op)) iota->type.shape[axis] = extent;
  if (auto* broadcast = std::get_if<Broadcast>(&op)) broadcast->shape[axis] = extent;
  if (auto* reshape = std::get_if<Reshape>(&op)) reshape->shape[axis] = extent;
  if (auto* slice = std::get_if<Slice>(&op)) slice->shape[axis] = extent;
  if (auto* gather = std::get_if<Gather>(&op)) {
    const int in_window = axis - (rank - static_cast<int>(gather->window.size()));
    if (in_window >= 0) gather->window[in_window] = extent;
  }
  return op;
}

}  // namespace

double elements_beside(const Rows& rows) {
  return moderate_count(pick(rows.value.shape(), other_axes(rows.value.rank(), {rows.axis})));
}

std::optional<int64_t> RowCone::positions_in_row(const Size& extent) const {
  if (extent == count_) return 1;
  const Size quotient = extent.is_constant() || count_.is_constant() || extent.terms().empty()
                            ? floor_div(extent, count_)
                            : Size(extent.terms()[0].coefficient / count_.terms()[0].coefficient);
  if (!quotient.is_constant() || quotient.constant() < 1 || quotient * count_ != extent) return std::nullopt;
  return quotient.constant();
}

std::optional<RowCone::OperandAxes> RowCone::operand_axes(const Rows& rows) const {
  const Node& node = *rows.value.node;
  const Shape& shape = rows.value.shape();
  OperandAxes axes(node.operands.size());
  if (node.as<Reshape>()) {
    const Shape& from = node.operands[0].shape();
    for (int k = 0; k < from.size(); ++k) {
      if (element_count(subrange(from, 0, k)) == element_count(subrange(shape, 0, rows.axis)) &&
          positions_in_row(from[k]))
        return OperandAxes{k};
    }
    return std::nullopt;
  }
  const bool is_plain = is_view(node) || is_elementwise(node) || node.as<Pad>() || node.as<Concat>() ||
                        node.as<Gather>() || node.as<Reduce>() || node.as<Cumulative>() || node.as<Dot>();
  if (!is_plain) return std::nullopt;
  for (int i = 0; i < axes.size(); ++i) {
    for (int k = 0; k < node.operands[i].rank(); ++k) {
      if (result_axis(node, i, k) != rows.axis) continue;
      if (node.operands[i].extent(k) != shape[rows.axis]) return std::nullopt;
      axes[i] = k;
    }
  }
  const bool has_rows =
      std::ranges::any_of(axes, [](const std::optional<int>& axis) { return axis.has_value(); });
  return has_rows || node.as<Iota>() || node.as<Broadcast>() ? std::optional(axes) : std::nullopt;
}

void RowCone::add(const Rows& rows, const Region& region, const std::unordered_set<Value>& stored) {
  for (std::vector<Rows> pending{rows}; !pending.empty();) {
    const Rows next = pending.back();
    pending.pop_back();
    const auto [entry, is_new] = made_.try_emplace(next);
    if (!is_new) continue;
    const Node& node = *next.value.node;
    if (is_view(node) || (node.parent == &region && !stored.contains(next.value)))
      entry->second = operand_axes(next);
    const std::optional<OperandAxes>& axes = entry->second;
    if (!axes || !is_view(node))
      most_stretches_ = std::max(most_stretches_, moderate_count(subrange(next.value.shape(), 0, next.axis)));
    if (!axes) {
      sources_.push_back(next.value);
      continue;
    }
    for (int i = 0; i < axes->size(); ++i) {
      const std::optional<int>& axis = (*axes)[i];
      axis ? pending.push_back({node.operands[i], *axis}) : sources_.push_back(node.operands[i]);
    }
    if (is_view(node)) continue;
    widest_ = std::max(widest_, elements_in_row(next));
    if (const auto* product = node.as<Dot>(); product && !((*axes)[0] && (*axes)[1])) {
      const int own = (*axes)[0] ? 0 : 1;
      const Value x = node.operands[own];
      const double terms =
          moderate_count(pick(x.shape(), own == 0 ? product->left_contracted : product->right_contracted));
      fewest_product_rows_ = std::min(
          fewest_product_rows_, std::max(elements_in_row({x, *(*axes)[own]}) / std::max(terms, 1.0), 1.0));
    }
  }
}

double RowCone::elements_in_row(const Rows& rows) const {
  return elements_beside(rows) *
         static_cast<double>(positions_in_row(rows.value.extent(rows.axis)).value_or(1));
}

std::vector<std::pair<Value, double>> RowCone::computed() const {
  std::vector<std::pair<Value, double>> values;
  for (const auto& [rows, axes] : made_) {
    const Value x = rows.value;
    if (!axes || is_view(*x.node)) continue;
    const auto* product = x.as<Dot>();
    const double operations =
        product ? moderate_count(pick(x.operand(0).shape(), product->left_contracted)) / kTermsInOperation
                : 1;
    values.emplace_back(x, elements_in_row(rows) * operations);
  }
  return values;
}

double RowCone::work() const {
  double total = 0;
  for (const auto& [value, own] : computed()) total += own;
  return total;
}

void RowCone::merge(const RowCone& other) {
  // Rows that one of them has to cut out are there for both.
  for (const auto& [rows, axes] : other.made_) {
    if (const auto [entry, is_new] = made_.try_emplace(rows, axes); !axes) entry->second.reset();
  }
  sources_ = joined(std::move(sources_), other.sources_);
  widest_ = std::max(widest_, other.widest_);
  fewest_product_rows_ = std::min(fewest_product_rows_, other.fewest_product_rows_);
  most_stretches_ = std::max(most_stretches_, other.most_stretches_);
}

std::map<Rows, Value> RowCone::build(Value first, const Size& length,
                                     const std::function<Value(Value)>& source) const {
  Graph& graph = first.graph();
  std::map<Rows, Value> built;
  for (const auto& [rows, axes] : made_) {  // In the order of the nodes.
    const Node& node = *rows.value.node;
    const int64_t positions = positions_in_row(rows.value.extent(rows.axis)).value_or(1);
    const Value start = first * static_cast<double>(positions);
    graph.set_origin(node.origin);
    if (!axes) {
      Shape window = rows.value.shape();
      window[rows.axis] = length * positions;
      built[rows] = gather(source(rows.value), {rows.axis}, {start}, window);
      continue;
    }
    Values operands;
    for (const std::optional<int>& axis : *axes) {
      const Value operand = node.operands[operands.size()];
      operands.push_back(axis ? built.at({operand, *axis}) : source(operand));
    }
    const Value made =
        graph.add(resized(node.op, rows.axis, rows.value.rank(), length * positions), operands).result();
    built[rows] = made;
    if (node.as<Iota>() && node.as<Iota>()->axis == rows.axis) {
      const ElementType exact = is_integer(made.element()) ? made.element() : ElementType::I64;
      built[rows] =
          convert(iota(graph, {exact, made.shape()}, rows.axis) + convert(start, exact), made.element());
    }
  }
  return built;
}

}  // namespace ferrule::optimize
