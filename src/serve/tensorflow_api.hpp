// The bodies of TensorFlow Serving's REST API.
#pragma once

#include "serve/http.hpp"
#include "serve/served_model.hpp"

namespace ferrule::serve::tensorflow {

/// As in `DT_FLOAT`, with no `DT_`.
std::string_view type_name(ElementType type);

/// Of the chosen version, or of all.
Response status(const ServedModel& model, const Choice& choice);
Response metadata(const ServedModel& model, const Version& version);
Response predict(const Version& version, Request request, const Limits& limits);

}  // namespace ferrule::serve::tensorflow
