// The methods of each service. In their code, a number is that of a field in the protocol's schema.
#pragma once

#include "serve/grpc/methods.hpp"

namespace ferrule::serve::grpc {

/// What a method is given.
struct Visit {
  /// It becomes the route's subject.
  const ServedModel& model(std::string_view name, const Choice& choice) const;

  const Service& service;
  const Fields& request;
  Route& route;
};

namespace tensorflow_service {
void predict(const Visit& visit);
void metadata(const Visit& visit);
void status(const Visit& visit);
void reload(const Visit& visit);
}  // namespace tensorflow_service

namespace open_inference_service {
void server_metadata(const Visit& visit);
void model_ready(const Visit& visit);
void metadata(const Visit& visit);
void configuration(const Visit& visit);
void infer(const Visit& visit);
}  // namespace open_inference_service

/// Fails unless a tensor's extents can still be those of `port`, as far as their number goes.
void add_extent(Dims& dims, int64_t extent, const Port& port);

}  // namespace ferrule::serve::grpc
