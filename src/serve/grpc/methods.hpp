// What each method means. Nothing here knows gRPC's library.
#pragma once

#include <memory>

#include "serve/grpc/wire.hpp"
#include "serve/service.hpp"

namespace ferrule::serve::grpc {

struct Reply {
  Encoded message;
  std::vector<Result> results;  ///< What the message borrows.
};

/// What to do about a request: at most one of the last three is set, and otherwise `reply` is the answer.
struct Route {
  Subject subject;
  Encoded reply;
  /// An inference, for any thread. It holds on to its version; the request must outlive it.
  std::function<Reply(const volatile int32_t* cancel)> work;
  /// `reply` is for when these are served.
  std::optional<std::vector<Source>> reload;
  /// Send `reply`, and again whenever the same request has another.
  bool is_watch = false;
};

/// Refuses a call that lacks the token, or is of an unknown method. Gives the most bytes of its request.
int64_t admit(const Service& service, std::string_view method, const std::string& authorization);

/// Of a method that was admitted. If it refuses the request, the route still has its subject.
void find_route(const Service& service, std::string_view method, const Fields& request, Route& route);

}  // namespace ferrule::serve::grpc
