#include "plan/place.hpp"

#include "plan/tuning.hpp"
#include "support/error.hpp"

namespace ferrule::plan {
namespace {

/// No model's names begin with a control character.
constexpr char kIndexMark = '\x01';

}  // namespace

Place Place::dense(int buffer, const ir::Shape& shape, const Size& offset) {
  std::vector<Size> strides(shape.size(), 1);
  for (size_t k = shape.size(); k > 1; --k) strides[k - 2] = strides[k - 1] * shape[k - 1];
  return {buffer, offset, std::move(strides)};
}

Size Place::address(const Index& index) const {
  FERRULE_CHECK(index.size() == strides.size());
  Size sum = offset;
  for (int k = 0; k < index.size(); ++k) sum += index[k] * strides[k];
  return sum;
}

Size flatten(const Index& index, const ir::Shape& shape) { return Place::dense(0, shape).address(index); }

Index unflatten(const Size& position, const ir::Shape& shape) {
  Index index(shape.size());
  Size rest = position;
  for (size_t k = shape.size(); k > 1; --k) {
    const Size quotient = floor_div(rest, shape[k - 1]);
    index[k - 1] = rest - quotient * shape[k - 1];
    rest = quotient;
  }
  if (!shape.empty()) index[0] = rest;
  return index;
}

Size index_variable(Maker maker, std::string_view name, const Size& high, int64_t low) {
  return Size::variable(fmt::format("{}{}{}", kIndexMark, static_cast<char>(maker), name), low, high);
}

Size index_variable(Maker maker, int number, const Size& high) {
  return index_variable(maker, fmt::format("{:07}", number), high);
}

bool is_index_variable(const ir::Atom& variable) { return variable.name.starts_with(kIndexMark); }

Size upper_bound(const Size& size) {
  return size.substitute([](const ir::Atom& variable) {
    return is_index_variable(variable) ? std::optional(upper_bound(variable.second)) : std::nullopt;
  });
}

double typical(const Size& size) {
  if (size.is_constant()) return static_cast<double>(size.constant());
  const Size value = size.substitute(
      [](const ir::Atom& variable) { return std::min(tuning::kTypicalSize, variable.bounds.high); });
  return static_cast<double>(std::max<int64_t>(value.constant(), 1));
}

int64_t least(const Size& size) {
  return size.substitute([](const ir::Atom&) { return 1; }).constant();
}

bool is_tiny(const ir::Shape& shape) {
  return is_static(shape) && element_count(shape).constant() <= tuning::kTinyElements;
}

}  // namespace ferrule::plan
