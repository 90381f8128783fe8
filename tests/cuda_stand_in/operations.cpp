#include "operations.h"

namespace stand_in {

void Operations::add(Pieces opcode, std::string_view shape, Instruction::Handler handler, uint32_t mode) {
  std::string key;
  for (std::string_view piece : opcode) key += piece;
  table_[key.append(" ").append(shape)] = {.handler = handler, .mode = mode};
}

const Instruction* Operations::find(const std::string& key) const {
  const auto found = table_.find(key);
  return found == table_.end() ? nullptr : &found->second;
}

}  // namespace stand_in
