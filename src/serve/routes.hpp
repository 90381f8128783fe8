// What each URL means. Nothing here knows a socket.
#pragma once

#include <functional>

#include "serve/http.hpp"
#include "serve/service.hpp"

namespace ferrule::serve {

/// What to do about a request.
struct Route {
  Response response;  ///< Unless there is `work`.
  Subject subject;
  /// An inference, for any thread. It holds on to its version, and throws nothing.
  std::function<Response(Request)> work;
};

/// The header lines that let a page of any origin use the server.
constexpr std::string_view kAnyOrigin =
    "Access-Control-Allow-Origin: *\r\n"
    "Access-Control-Allow-Methods: POST, GET\r\n"
    "Access-Control-Allow-Headers: Authorization, Content-Encoding, Content-Type, "
    "Inference-Header-Content-Length\r\n"
    "Access-Control-Expose-Headers: Inference-Header-Content-Length\r\n";

/// Refuses a request that lacks the token. It needs only the head.
void authorize(const Service& service, const Request& request);

Route find_route(const Service& service, const Request& request);

}  // namespace ferrule::serve
