// Requests and responses, apart from any socket.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/error.hpp"

namespace ferrule::serve {

/// HTTP's. Those that gRPC alone gives are there for the metrics.
enum class Status : uint16_t {
  Ok = 200,
  BadRequest = 400,
  Unauthorized = 401,
  Forbidden = 403,
  NotFound = 404,
  MethodNotAllowed = 405,
  RequestTimeout = 408,
  PreconditionFailed = 412,
  ContentTooLarge = 413,
  UnsupportedMediaType = 415,
  Unprocessable = 422,  ///< A message that is not protobuf.
  HeadTooLarge = 431,
  InternalError = 500,
  NotImplemented = 501,
  Unavailable = 503,
  GatewayTimeout = 504,
};

/// A status as gRPC and TensorFlow have it.
struct Code {
  int number;
  std::string_view name;
};
Code code_of(Status status);

struct Request {
  std::string method;
  std::string target;
  std::string authorization;
  std::string content_encoding;
  std::string json_length;  ///< Inference-Header-Content-Length: where binary tensors begin in the body.
  std::string body;
  bool keeps_alive = false;
  bool expects_continue = false;
  const volatile int32_t* cancel = nullptr;  ///< Set once nobody waits for the answer.
};

struct Response {
  Status status = Status::Ok;
  std::string body;
  std::string_view content_type = "application/json";
  std::string fields;  ///< Further header lines, each with its line end.
};

/// An error with a status of its own. Any other ferrule::Error is a bad request.
class Refusal : public Error {
 public:
  Refusal(Status own_status, const std::string& message) : Error(message), status(own_status) {}
  Status status;
};

template <class... Args>
[[noreturn]] void refuse(Status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(status, fmt::format(format, std::forward<Args>(args)...));
}

/// What a client is told of the exception that is being handled.
Refusal current_refusal();

/// `{"error": message}`, which both protocols use.
Response error_response(Status status, std::string_view message);
/// The same for the exception that is being handled.
Response response_to_exception();

/// The status line and the header lines, up to the body.
std::string head_of(const Response& response, bool keeps_alive);

/// Undoes the body's encoding, if it has one.
void inflate_body(std::string& body, std::string_view encoding, int64_t most_bytes);

[[noreturn]] void refuse_long_body(int64_t most_bytes);
[[noreturn]] void refuse_long_reply(int64_t most_bytes);
Refusal late_call(double allowed_seconds, std::string_view flag);

}  // namespace ferrule::serve
