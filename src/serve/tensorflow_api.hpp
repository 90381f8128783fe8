// The bodies of TensorFlow Serving's REST API.
#pragma once

#include <optional>

#include "serve/catalog.hpp"
#include "serve/http.hpp"

namespace ferrule::serve::tensorflow {

/// Of the version `number`, or of all.
Response status(const ServedModel& model, std::optional<int64_t> number);
Response metadata(const ServedModel& model, const Version& version);
Response predict(const Version& version, Request request, const Limits& limits);

}  // namespace ferrule::serve::tensorflow
