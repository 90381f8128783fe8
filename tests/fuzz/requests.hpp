#pragma once

#include <string_view>

namespace ferrule::fuzz {

/// Names the folder where the models of served/ lie compiled, each under its own name.
constexpr const char* kPackagesVariable = "FERRULE_FUZZ_PACKAGES";

/// Answers a connection's bytes as the server would, and throws the first refusal. Bytes that begin with a
/// slash are instead a URL, a line break and a body to post, in which binary tensors follow a zero byte.
void answer_requests(std::string_view bytes);

}  // namespace ferrule::fuzz
