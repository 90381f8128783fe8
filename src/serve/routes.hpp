// What each URL means. Nothing here knows a socket.
#pragma once

#include <functional>

#include "serve/catalog.hpp"
#include "serve/http.hpp"
#include "serve/metrics.hpp"

namespace ferrule::serve {

/// What the routes answer from. It belongs to the thread that serves the sockets.
struct Service {
  const Settings& settings;
  const Catalog& catalog;
  Metrics metrics;
  bool is_draining = false;
};

/// What to do about a request.
struct Route {
  Response response;                   ///< Unless there is `work`.
  const ServedModel* model = nullptr;  ///< The one that the URL names.
  /// An inference, for any thread. It holds on to its version, and throws nothing.
  std::function<Response(Request)> work;
};

/// Refuses a request that lacks the token. It needs only the head.
void authorize(const Service& service, const Request& request);

Route find_route(const Service& service, const Request& request);

}  // namespace ferrule::serve
