// Every parser, as a function of bytes. The fuzzer looks for inputs that break one; the tests replay those.
#pragma once

#include <string_view>
#include <vector>

namespace ferrule::fuzz {

/// What an input is made of, which decides how it is mutated.
enum class Syntax { Bytes, Text, Protobuf };

struct Target {
  std::string_view name;
  Syntax syntax;
  /// Returns, or throws an Error. Anything else is a fault, as is taking much time or memory.
  void (*read)(std::string_view bytes);
};

const std::vector<Target>& targets();

}  // namespace ferrule::fuzz
