// The bodies of the Open Inference Protocol (KServe V2), with Triton's extension for binary tensors.
#pragma once

#include "serve/catalog.hpp"
#include "serve/http.hpp"

namespace ferrule::serve::open_inference {

Response server_metadata();
Response metadata(const ServedModel& model, const Version& version, std::string_view signature_name);
/// Triton's extension, which its tools ask for first.
Response configuration(const ServedModel& model, const Version& version);
Response infer(const ServedModel& model, const Version& version, Request request, const Limits& limits);

}  // namespace ferrule::serve::open_inference
