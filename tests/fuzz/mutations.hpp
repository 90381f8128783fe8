// Changes that keep an input's syntax whole, so that it gets past the decoder to what it means.
#pragma once

#include <random>
#include <string>
#include <string_view>

namespace ferrule::fuzz {

using Random = std::minstd_rand;

/// Changes a number or a word, or drops or repeats a line or an item of a list.
std::string mutate_text(std::string_view text, Random& random);

/// Changes, drops or repeats one field at any depth. `mutate_bytes` is for what is no message.
std::string mutate_protobuf(std::string_view message, Random& random, void (*mutate_bytes)(std::string&));

}  // namespace ferrule::fuzz
