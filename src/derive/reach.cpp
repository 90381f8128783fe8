#include "derive/reach.hpp"

#include <cmath>

#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

/// Conditions are kept apart so that the two sides of a select can be seen to meet again. Beyond this many
/// they are joined, which keeps the time linear.
constexpr size_t kMostConditions = 8;

bool is_finite(const Tensor& tensor) {
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const std::complex<double> number = tensor.complex_at(i);
    if (!std::isfinite(number.real()) || !std::isfinite(number.imag())) return false;
  }
  return true;
}

bool is_all_set(Value flags) {
  while (flags.as<Broadcast>() || flags.as<Reshape>()) flags = flags.operand(0);
  return flags.as<Constant>() && flags.rank() == 0 && flags.as<Constant>()->value.integer_at(0) != 0;
}

bool has_some_set(Value flags, const Axes& axes) {
  if (contains(flags.shape(), 0)) return false;
  const auto has_some = [&](Value part) { return has_some_set(part, axes); };
  if (const auto* op = flags.as<Concat>())
    return contains(axes, op->axis) && std::ranges::any_of(flags.node->operands, has_some);
  if (!flags.as<Pad>()) return is_all_set(flags);
  const Axes others = other_axes(flags.rank(), axes);
  return pick(flags.shape(), others) == pick(flags.operand(0).shape(), others) && has_some(flags.operand(0));
}

}  // namespace

Value any_along(Value flags, const Axes& axes) {
  const Value any = sum(flags, axes);
  return has_some_set(flags, axes) ? full_like(any, 1) : any;
}

Reach Reach::where(Value flags, bool holds) {
  Reach reach;
  if (holds && is_all_set(flags)) return reach;
  const bool is_repeated = flags.as<Broadcast>() && flags.operand(0).rank() == 0;
  reach.conditions_.push_back({is_repeated ? flags.operand(0) : flags, holds});
  return reach;
}

Reach::Form Reach::form() const {
  if (conditions_.empty()) return Form::Everywhere;
  return all_or_nothing() == *this ? Form::AllOrNothing : Form::Elements;
}

Reach Reach::only(const std::function<bool(const Condition&)>& test) const {
  Reach reach;
  std::ranges::copy_if(conditions_, std::back_inserter(reach.conditions_), test);
  return reach;
}

Reach Reach::all_or_nothing() const {
  return only([](const Condition& condition) { return condition.flags.rank() == 0; });
}

Value Reach::conjunction() const {
  Value all;
  for (const auto& [flags, holds] : conditions_) {
    const Value term = holds ? flags : ~flags;
    all = all ? all & term : term;
  }
  return all;
}

Value Reach::flags(Graph& graph, const Shape& shape) const {
  if (conditions_.empty()) return full(graph, {ElementType::Bool, shape}, 1);
  const Value all = conjunction();
  return all.rank() == 0 ? broadcast(all, shape, {}) : cast(all, shape);
}

Value Reach::cut(Value x) const {
  return conditions_.empty() ? x : select(flags(x.graph(), x.shape()), x, 0);
}

Reach Reach::both(const Reach& other) const {
  Reach reach = other.only([&](const Condition& condition) { return !contains(conditions_, condition); });
  reach.conditions_ = joined(conditions_, reach.conditions_);
  return reach.conditions_.size() > kMostConditions ? where(reach.conjunction()) : reach;
}

Reach Reach::either(const Reach& other) const {
  Reach shared = only([&](const Condition& condition) { return contains(other.conditions_, condition); });
  const auto is_own = [&](const Condition& condition) { return !contains(shared.conditions_, condition); };
  const Reach first = only(is_own);
  const Reach second = other.only(is_own);
  if (first.conditions_.empty() || second.conditions_.empty()) return shared;
  if (first.conditions_.size() == 1 && second.conditions_.size() == 1 &&
      first.conditions_[0].flags == second.conditions_[0].flags)
    return shared;
  const Value in_first = first.conjunction();
  return shared.both(where(in_first | second.conjunction()));
}

Reach Reach::moved(const Move& move) const {
  const Reach varying = only([](const Condition& condition) { return condition.flags.rank() > 0; });
  return varying.conditions_.empty() ? *this : all_or_nothing().both(where(move(varying.conjunction())));
}

Reach Reach::mixed(const Axes& axes, const Shape& shape) const {
  return moved(
      [&](Value flags) { return broadcast(any_along(flags, axes), shape, other_axes(flags.rank(), axes)); });
}

Cotangent Cotangent::placed(const Move& move) const {
  const Value result = move(value);
  return {result, Reach::where(move(flags()))};
}

bool is_known_finite(Value x) {
  while (x.as<Broadcast>() || x.as<Reshape>() || x.as<Transpose>() || x.as<Slice>()) x = x.operand(0);
  if (const auto* op = x.as<Constant>()) return is_finite(op->value);
  return x.as<Weight>() && is_finite(x.as<Weight>()->value);
}

Values packed(const std::vector<Cotangent>& cotangents, const Values& like) {
  Values values;
  for (size_t i = 0; i < like.size(); ++i) {
    Graph& graph = like[i].graph();
    const Cotangent& cotangent = cotangents.at(i);
    const Reach reach = cotangent ? cotangent.reach : Reach::where(scalar(graph, ElementType::Bool, 0));
    values.insert(values.end(), {or_zeros(cotangent.value, like[i]), reach.all_or_nothing().flags(graph, {}),
                                 reach.flags(graph, like[i].shape())});
  }
  return values;
}

std::vector<Cotangent> unpacked(const Values& values, const std::vector<Reach::Form>& forms) {
  std::vector<Cotangent> cotangents;
  for (size_t i = 0; i < forms.size(); ++i) {
    const Values own = subrange(values, i * kValuesPerCotangent, (i + 1) * kValuesPerCotangent);
    const Value flags = own[forms[i] == Reach::Form::Elements ? 2 : 1];
    cotangents.push_back({own[0], forms[i] == Reach::Form::Everywhere ? Reach() : Reach::where(flags)});
  }
  return cotangents;
}

}  // namespace ferrule::derive
