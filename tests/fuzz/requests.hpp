#pragma once

#include <string_view>

namespace ferrule::fuzz {

/// Names the folder where the models of served/ lie compiled, each under its own name.
constexpr const char* kPackagesVariable = "FERRULE_FUZZ_PACKAGES";

/// Answers a connection's bytes as the server would, and throws the first refusal. Bytes that begin with a
/// slash are instead a URL, a line break and a body to post, in which binary tensors follow a zero byte.
void answer_requests(std::string_view bytes);

/// The same for one call of gRPC, which is a message: the method's path in field 1, and the request in
/// field 2.
void answer_grpc_call(std::string_view bytes);

/// A model file, or the file for TLS or for monitoring if it begins with the first field of that.
void read_serving_config(std::string_view bytes);

}  // namespace ferrule::fuzz
