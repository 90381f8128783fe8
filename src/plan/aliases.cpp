#include "plan/aliases.hpp"

namespace ferrule::plan {
namespace {

bool may_be_equal(const Size& a, const Size& b) {
  if (a == b) return true;
  if (a.is_constant() && b.is_constant()) return false;
  // Lengths in a fixed ratio are equal only when both are empty.
  const bool proportional =
      !a.is_constant() && !b.is_constant() && a * b.terms()[0].coefficient == b * a.terms()[0].coefficient;
  return !proportional && equals(a, b) != 0;
}

bool is_state(const Buffer& buffer) { return buffer.residence == Buffer::Residence::State; }

}  // namespace

bool may_be_one(const Buffer& input, const Buffer& output) {
  if (input.residence != output.residence) return false;
  return (!is_state(input) || input.offset == output.offset) && may_be_equal(input.bytes, output.bytes);
}

void EarliestWrites::add(const Buffer& output, Time first_write) {
  if (output.bytes == 0) return;
  Time& time = is_state(output) ? by_state_offset_.try_emplace(output.offset, kNever).first->second
                                : by_bytes_.try_emplace(output.bytes, kNever).first->second;
  time = std::min(time, first_write);
}

Time EarliestWrites::of(const Buffer& input) {
  if (input.bytes == 0) return kNever;
  if (is_state(input)) return by_state_offset_.try_emplace(input.offset, kNever).first->second;
  const auto [answer, is_new] = answers_.try_emplace(input.bytes, kNever);
  if (!is_new) return answer->second;
  for (const auto& [bytes, time] : by_bytes_) {
    if (time < answer->second && may_be_equal(input.bytes, bytes)) answer->second = time;
  }
  return answer->second;
}

}  // namespace ferrule::plan
