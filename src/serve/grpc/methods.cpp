#include "serve/grpc/methods.hpp"

#include <algorithm>
#include <array>

#include "serve/grpc/services.hpp"
#include "serve/json.hpp"

namespace ferrule::serve::grpc {
namespace {

/// A probe carries no token, and at most the name of a service.
constexpr int64_t kMostProbeBytes = 1 << 10;

enum Health : uint8_t { kServing = 1, kNotServing = 2, kUnknownService = 3 };

Health health_of(const Visit& visit) {
  // TensorFlow Serving has its own under their short names.
  constexpr std::array<std::string_view, 6> kServices{"",
                                                      "PredictionService",
                                                      "ModelService",
                                                      "tensorflow.serving.PredictionService",
                                                      "tensorflow.serving.ModelService",
                                                      "inference.GRPCInferenceService"};
  if (std::ranges::count(kServices, visit.request.bytes(1)) == 0) return kUnknownService;
  return visit.service.is_ready() ? kServing : kNotServing;
}

void check_health(const Visit& visit) {
  const Health health = health_of(visit);
  if (health == kUnknownService)
    refuse(Status::NotFound, "there is no service '{}'; ask with no name", excerpt(visit.request.bytes(1)));
  visit.route.reply.integer(1, health);
}

void watch_health(const Visit& visit) {
  visit.route.reply.integer(1, health_of(visit));
  visit.route.is_watch = true;
}

void examples(const Visit&) { fail("a package takes arrays, not tf.Example messages; use Predict"); }

struct Method {
  std::string_view path;
  void (*handle)(const Visit&);
  bool is_public = false;
};

constexpr std::array<Method, 16> kMethods{{
    {"/tensorflow.serving.PredictionService/Predict", tensorflow_service::predict},
    {"/inference.GRPCInferenceService/ModelInfer", open_inference_service::infer},
    {"/tensorflow.serving.PredictionService/GetModelMetadata", tensorflow_service::metadata},
    {"/tensorflow.serving.PredictionService/Classify", examples},
    {"/tensorflow.serving.PredictionService/Regress", examples},
    {"/tensorflow.serving.PredictionService/MultiInference", examples},
    {"/tensorflow.serving.ModelService/GetModelStatus", tensorflow_service::status},
    {"/tensorflow.serving.ModelService/HandleReloadConfigRequest", tensorflow_service::reload},
    {"/inference.GRPCInferenceService/ServerMetadata", open_inference_service::server_metadata},
    {"/inference.GRPCInferenceService/ModelReady", open_inference_service::model_ready},
    {"/inference.GRPCInferenceService/ModelMetadata", open_inference_service::metadata},
    {"/inference.GRPCInferenceService/ModelConfig", open_inference_service::configuration},
    {"/inference.GRPCInferenceService/ServerLive", [](const Visit& v) { v.route.reply.integer(1, 1); }, true},
    {"/inference.GRPCInferenceService/ServerReady",
     [](const Visit& v) { v.route.reply.integer(1, v.service.is_ready() ? 1 : 0); }, true},
    {"/grpc.health.v1.Health/Check", check_health, true},
    {"/grpc.health.v1.Health/Watch", watch_health, true},
}};

const Method* method_at(std::string_view path) {
  const auto* found = std::ranges::find(kMethods, path, &Method::path);
  return found != kMethods.end() ? found : nullptr;
}

}  // namespace

const ServedModel& Visit::model(std::string_view name, const Choice& choice) const {
  if (name.empty()) fail("the request names no model");
  route.subject.model = service.catalog.find(name);
  if (route.subject.model == nullptr) refuse_as_unknown(name, choice);
  return *route.subject.model;
}

void add_extent(Dims& dims, int64_t extent, const Port& port) {
  if (dims.size() == port.dims.size())
    fail("its shape must be like [{}], but has more extents", fmt::join(port.dims, ","));
  dims.push_back(extent);
}

int64_t admit(const Service& service, std::string_view method, const std::string& authorization) {
  const Method* found = method_at(method);
  if (found != nullptr && found->is_public) return kMostProbeBytes;
  if (!service.admits(authorization))
    refuse(Status::Unauthorized,
           "this server needs its token; send the metadata 'authorization: Bearer TOKEN'");
  if (found == nullptr) {
    refuse(Status::NotImplemented,
           "there is no method {}; call a model with PredictionService.Predict or "
           "GRPCInferenceService.ModelInfer",
           excerpt(method));
  }
  return service.settings.limits.body_bytes;
}

void find_route(const Service& service, std::string_view method, const Fields& request, Route& route) {
  request.has(1);  // Damage is refused even where no field is needed.
  method_at(method)->handle({service, request, route});
}

}  // namespace ferrule::serve::grpc
