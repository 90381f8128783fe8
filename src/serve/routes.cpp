#include "serve/routes.hpp"

#include <strings.h>

#include <array>

#include "serve/json.hpp"
#include "serve/open_inference_api.hpp"
#include "serve/tensorflow_api.hpp"
#include "serve/url.hpp"
#include "support/numbers.hpp"
#include "support/utility.hpp"

namespace ferrule::serve {
namespace {

/// A URL with the model taken out: `v2/models/net/versions/3/infer` has the form `v2/models/*/infer`.
struct Address {
  explicit Address(std::string_view target);

  Url url;
  std::string form;
  std::optional<std::string> model;
  std::optional<int64_t> number;
};

Address::Address(std::string_view target) : url(target) {
  std::vector<std::string>& segments = url.segments;
  if (segments.size() >= 3 && segments[1] == "models") {
    model = std::exchange(segments[2], "*");
    if (segments.size() >= 5 && segments[3] == "versions") number = parse_number<int64_t>(segments[4]);
    if (number) segments.erase(segments.begin() + 3, segments.begin() + 5);
  }
  // A slash that was escaped separates nothing.
  for (std::string& segment : segments) std::ranges::replace(segment, '/', '%');
  form = fmt::format("{}{}{}", fmt::join(segments, "/"), url.verb.empty() ? "" : ":", url.verb);
}

/// What a route's handler is given.
struct Visit {
  const Service& service;
  const Address& address;
  const ServedModel* model;

  [[noreturn]] void refuse_as_unknown() const {
    refuse(Status::NotFound, "Servable not found for request: {}",
           address.number ? fmt::format("Specific({}, {})", excerpt(*address.model), *address.number)
                          : fmt::format("Latest({})", excerpt(*address.model)));
  }

  std::shared_ptr<const Version> version() const {
    std::shared_ptr<const Version> live = model->standing()->live;
    if (!live || address.number.value_or(live->number()) != live->number()) refuse_as_unknown();
    return live;
  }
};

using Inference = Response (*)(const ServedModel&, const Version&, Request, const Limits&);

Response server_readiness(const Visit& visit) {
  // The protocol says "no" with a 4xx status.
  if (visit.service.is_draining) fail("the server is shutting down");
  for (const ServedModel& model : visit.service.catalog) {
    if (!model.standing()->live) fail("a model has no version yet");
  }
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
    {"v1/models/*", [](const Visit& v) { return tensorflow::status(*v.model, v.address.number); }},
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

/// Its time does not tell how much of a guess was right.
bool is_token(std::string_view guess, std::string_view token) {
  volatile size_t difference = guess.size() ^ token.size();
  for (size_t i = 0; i < guess.size(); ++i)
    difference = difference | static_cast<unsigned char>(guess[i] ^ token[i % token.size()]);
  return difference == 0;
}

void resolve(const Service& service, const Request& request, Route& route) {
  const Address address(request.target);
  const Entry* entry = entry_for(address);
  if (address.form.starts_with("v1/models/*/labels/"))
    fail("versions have no labels here; use /versions/N, or neither");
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
  for (const ServedModel& model : service.catalog) {
    if (model.name() == address.model) route.model = &model;
  }
  const Visit visit{service, address, route.model};
  if (address.model && route.model == nullptr) visit.refuse_as_unknown();
  if (!is_inference) {
    route.response = entry->get(visit);
    return;
  }
  route.work = [infer = entry->post, model = route.model, version = visit.version(),
                limits = service.settings.limits](Request whole) {
    try {
      inflate_body(whole, limits.body_bytes);
      return infer(*model, *version, std::move(whole), limits);
    } catch (const std::exception&) {
      return response_to_exception();
    }
  };
}

}  // namespace

void authorize(const Service& service, const Request& request) {
  if (service.settings.token.empty()) return;
  constexpr std::string_view kScheme = "Bearer ";
  const std::string& field = request.authorization;
  if (::strncasecmp(field.c_str(), kScheme.data(), kScheme.size()) == 0 &&
      is_token(std::string_view(field).substr(kScheme.size()), service.settings.token))
    return;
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
