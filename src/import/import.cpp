// What all readers share: binding inputs and reporting what they cannot read.
#include "import/import.hpp"

#include "ir/builder.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import {
namespace {

std::string describe(const std::vector<Unsupported::Operation>& operations) {
  std::string text = fmt::format("{} kind(s) of operation are not supported:", operations.size());
  for (const auto& operation : operations) {
    text += fmt::format("\n  {} ({} use(s), first at {})", operation.name, operation.count,
                        operation.first_place);
    if (!operation.advice.empty()) text += ": " + operation.advice;
  }
  if (std::ranges::none_of(operations, [](const auto& each) { return each.advice.empty(); })) return text;
  return text + "\nRewrite those parts of the model with other operations, and export it again.";
}

}  // namespace

NeedsConstant::NeedsConstant(std::string input_name, std::string_view other_way_out)
    : Error(
          fmt::format("the value of input '{0}' decides a size, so it must be known when compiling; give it "
                      "with --const {0}=VALUE or --const {0}=FILE.npy{1}{2}",
                      input_name, other_way_out.empty() ? "" : ", or ", other_way_out)),
      input(std::move(input_name)) {}

Unsupported::Unsupported(std::vector<Operation> all) : Error(describe(all)), operations(std::move(all)) {}

void UnsupportedList::add(std::string_view name, std::string_view place, std::string_view advice) {
  const auto known = std::ranges::find(operations_, name, &Unsupported::Operation::name);
  if (known != operations_.end()) {
    ++known->count;
  } else {
    operations_.push_back({std::string(name), 1, std::string(place), std::string(advice)});
  }
}

void UnsupportedList::throw_if_any() const {
  if (!operations_.empty()) throw Unsupported(operations_);
}

int to_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("there is no axis {} in a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

ir::Axes to_axes(const Dims& axes, int rank) {
  limits::check_rank(rank);
  ir::Axes result;
  for (const int64_t axis : axes) {
    if (contains(result, to_axis(axis, rank))) fail("the axes [{}] are not distinct", fmt::join(axes, ","));
    result.push_back(to_axis(axis, rank));
  }
  return result;
}

ir::Value add_input(ir::Function& function, int position, const ir::Port& input, const Options& options) {
  const std::optional<Tensor> value =
      options.constant_for ? options.constant_for(position, input) : std::nullopt;
  if (!value) return function.add_input(input.name, input.type);
  FERRULE_CHECK(value->type() == input.type.element);
  const auto fits = [](const ir::Size& declared, int64_t extent) {
    return ir::equals(declared, extent) != 0;
  };
  if (!std::ranges::equal(input.type.shape, value->dims(), fits)) {
    fail("input '{}' is {}, but the constant given for it is {}", input.name, ir::to_string(input.type),
         describe(*value));
  }
  return ir::constant(*function.graph, *value);
}

}  // namespace ferrule::import
