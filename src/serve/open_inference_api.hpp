// The bodies of the Open Inference Protocol (KServe V2), with Triton's extension for binary tensors.
#pragma once

#include <array>

#include "serve/http.hpp"
#include "serve/served_model.hpp"

namespace ferrule::serve::open_inference {

constexpr std::string_view kPlatform = "ferrule_package";
/// These parameters of Triton's extensions change what the answer means, so they may not be passed over.
constexpr std::array<std::string_view, 3> kRefusedParameters{"classification", "sequence_id",
                                                             "shared_memory_region"};

std::string_view type_name(ElementType type);
/// The protocol's versions are texts, so one that is no number is a label.
Choice choice_of(std::string_view version);
/// To this protocol, an unknown label is a version that is not found.
std::shared_ptr<const Version> version_of(const ServedModel& model, const Choice& choice);
/// From the oldest to the newest.
std::vector<std::string> versions_of(const ServedModel& model);

Response server_metadata();
Response metadata(const ServedModel& model, const Version& version, std::string_view signature_name);
/// Triton's extension, which its tools ask for first.
Response configuration(const ServedModel& model, const Version& version);
Response infer(const ServedModel& model, const Version& version, Request request, const Limits& limits);

}  // namespace ferrule::serve::open_inference
