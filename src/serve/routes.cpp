#include "serve/routes.hpp"

#include <array>

#include "serve/json.hpp"
#include "serve/open_inference_api.hpp"
#include "serve/tensorflow_api.hpp"
#include "serve/url.hpp"
#include "support/names.hpp"
#include "support/numbers.hpp"
#include "support/utility.hpp"

namespace ferrule::serve {
namespace {

/// A URL in lower case, with the model taken out: `v2/Models/net/versions/3/infer` has the form
/// `v2/models/*/infer`.
struct Address {
  explicit Address(std::string_view target);

  Url url;
  std::string form;
  std::optional<std::string> model;
  Choice choice;
};

Address::Address(std::string_view target) : url(target) {
  std::vector<std::string>& segments = url.segments;
  if (segments.size() >= 3 && to_lower(segments[1]) == "models") {
    model = std::exchange(segments[2], "*");
    const std::string kind = segments.size() >= 5 ? to_lower(segments[3]) : "";
    if (kind == "labels") choice.label = segments[4];
    if (kind == "versions") choice = open_inference::choice_of(segments[4]);
    if (kind == "versions" && to_lower(segments[0]) == "v1") choice.label.clear();
    if (choice.number || !choice.label.empty()) segments.erase(segments.begin() + 3, segments.begin() + 5);
  }
  // A slash that was escaped separates nothing.
  for (std::string& segment : segments) std::ranges::replace(segment, '/', '%');
  form = to_lower(fmt::format("{}{}{}", fmt::join(segments, "/"), url.verb.empty() ? "" : ":", url.verb));
}

/// What a route's handler is given.
struct Visit {
  const Service& service;
  const Address& address;
  const ServedModel* model;

  std::shared_ptr<const Version> version() const {
    return address.form.starts_with("v2") ? open_inference::version_of(*model, address.choice)
                                          : model->version(address.choice);
  }
};

using Inference = Response (*)(const ServedModel&, const Version&, Request, const Limits&);

Response server_readiness(const Visit& visit) {
  // The protocol says "no" with a 4xx status.
  if (visit.service.is_draining) fail("the server is shutting down");
  if (!visit.service.catalog.is_ready()) fail("a model has no version yet");
  return {.body = R"({"ready":true})"};
}

Response model_readiness(const Visit& visit) {
  visit.version();
  return {.body = fmt::format(R"({{"name":{},"ready":true}})", visit.model->quoted_name())};
}

Response metrics(const Visit& visit) { return visit.service.metrics.report(visit.service.catalog); }

struct Entry {
  std::string_view form;
  Response (*get)(const Visit&);
  Inference post = nullptr;
  bool is_public = false;  ///< Probes carry no token.
};

Response examples(const ServedModel&, const Version&, Request, const Limits&) {
  fail("a package takes arrays, not tf.Example messages; use :predict");
}

constexpr std::array<Entry, 14> kEntries{{
    {"v1/models/*:predict", nullptr,
     [](const ServedModel&, const Version& version, Request request, const Limits& limits) {
       return tensorflow::predict(version, std::move(request), limits);
     }},
    {"v2/models/*/infer", nullptr, open_inference::infer},
    {"v1/models/*:classify", nullptr, examples},
    {"v1/models/*:regress", nullptr, examples},
    {"v1/models/*", [](const Visit& v) { return tensorflow::status(*v.model, v.address.choice); }},
    {"v1/models/*/metadata", [](const Visit& v) { return tensorflow::metadata(*v.model, *v.version()); }},
    {"v2", [](const Visit&) { return open_inference::server_metadata(); }},
    {"v2/models/*",
     [](const Visit& v) {
       return open_inference::metadata(*v.model, *v.version(), v.address.url.parameter("signature_name"));
     }},
    {"v2/models/*/config",
     [](const Visit& v) { return open_inference::configuration(*v.model, *v.version()); }},
    {"v2/models/*/ready", model_readiness},
    {"v2/health/live", [](const Visit&) { return Response{.body = R"({"live":true})"}; }, nullptr, true},
    {"v2/health/ready", server_readiness, nullptr, true},
    {"metrics", metrics},
    {"monitoring/prometheus/metrics", metrics},
}};

const Entry* entry_for(const Address& address) {
  const auto* found = std::ranges::find(kEntries, address.form, &Entry::form);
  return found != kEntries.end() && address.model.has_value() == contains(found->form, '*') ? found : nullptr;
}

/// A browser asks before it sends the token.
bool is_preflight(const Service& service, const Request& request) {
  return service.settings.allows_any_origin && request.method == "OPTIONS";
}

void resolve(const Service& service, const Request& request, Route& route) {
  if (is_preflight(service, request)) {
    route.response.body = "{}";
    return;
  }
  const Address address(request.target);
  const Entry* entry = entry_for(address);
  if (const std::string& path = service.settings.metrics_path;
      entry == nullptr && !path.empty() && Url(request.target).segments == Url(path).segments)
    entry = entry_for(Address("/metrics"));
  if (entry == nullptr) {
    refuse(Status::NotFound,
           "there is no route {}; call a model at /v1/models/NAME[/versions/N]:predict or "
           "/v2/models/NAME[/versions/N]/infer",
           excerpt(request.target));
  }
  const bool is_inference = entry->post != nullptr;
  if (is_inference ? request.method != "POST" : request.method != "GET" && request.method != "HEAD") {
    const std::string_view allowed = is_inference ? "POST" : "GET, HEAD";
    route.response = error_response(Status::MethodNotAllowed, fmt::format("this route takes {}", allowed));
    route.response.fields = fmt::format("Allow: {}\r\n", allowed);
    return;
  }
  const ServedModel* model = address.model ? service.catalog.find(*address.model) : nullptr;
  route.subject.model = model;
  if (is_inference)
    route.subject.inference = address.form.starts_with("v1") ? Api::RestPredict : Api::RestInfer;
  if (model == nullptr && contains(entry->form, '*')) refuse_as_unknown(*address.model, address.choice);
  const Visit visit{service, address, model};
  if (!is_inference) {
    route.response = entry->get(visit);
    return;
  }
  route.work = [infer = entry->post, model, version = visit.version(),
                limits = service.settings.limits](Request whole) {
    try {
      inflate_body(whole.body, whole.content_encoding, limits.body_bytes);
      return infer(*model, *version, std::move(whole), limits);
    } catch (const std::exception&) {
      return response_to_exception();
    }
  };
}

}  // namespace

void authorize(const Service& service, const Request& request) {
  if (service.admits(request.authorization) || is_preflight(service, request)) return;
  const Entry* entry = entry_for(Address(request.target));
  if (entry == nullptr || !entry->is_public)
    refuse(Status::Unauthorized,
           "this server needs its token; send the header 'Authorization: Bearer TOKEN'");
}

Route find_route(const Service& service, const Request& request) {
  Route route;
  try {
    resolve(service, request, route);
  } catch (const std::exception&) {
    route.response = response_to_exception();
  }
  return route;
}

}  // namespace ferrule::serve
