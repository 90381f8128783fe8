#include "serve/http.hpp"

#include <zlib.h>

#include <array>
#include <memory>

#include "serve/json.hpp"

namespace ferrule::serve {
namespace {

struct Meaning {
  std::string_view reason;
  Code code;
};

Meaning meaning_of(Status status) {
  constexpr Code kInvalidArgument{3, "INVALID_ARGUMENT"};
  constexpr Code kDeadlineExceeded{4, "DEADLINE_EXCEEDED"};
  constexpr Code kResourceExhausted{8, "RESOURCE_EXHAUSTED"};
  constexpr Code kUnimplemented{12, "UNIMPLEMENTED"};
  constexpr Code kInternal{13, "INTERNAL"};
  switch (status) {
    case Status::Ok: return {"OK", {0, "OK"}};
    case Status::BadRequest: return {"Bad Request", kInvalidArgument};
    case Status::Unauthorized: return {"Unauthorized", {16, "UNAUTHENTICATED"}};
    case Status::Forbidden: return {"Forbidden", {7, "PERMISSION_DENIED"}};
    case Status::NotFound: return {"Not Found", {5, "NOT_FOUND"}};
    case Status::MethodNotAllowed: return {"Method Not Allowed", kUnimplemented};
    case Status::RequestTimeout: return {"Request Timeout", kDeadlineExceeded};
    case Status::PreconditionFailed: return {"Precondition Failed", {9, "FAILED_PRECONDITION"}};
    case Status::ContentTooLarge: return {"Content Too Large", kResourceExhausted};
    case Status::UnsupportedMediaType: return {"Unsupported Media Type", kUnimplemented};
    case Status::Unprocessable: return {"Unprocessable Content", kInternal};
    case Status::HeadTooLarge: return {"Request Header Fields Too Large", kResourceExhausted};
    case Status::InternalError: return {"Internal Server Error", kInternal};
    case Status::NotImplemented: return {"Not Implemented", kUnimplemented};
    case Status::Unavailable: return {"Service Unavailable", {14, "UNAVAILABLE"}};
    case Status::GatewayTimeout: return {"Gateway Timeout", kDeadlineExceeded};
  }
  FERRULE_BUG("unknown status");
}

}  // namespace

Code code_of(Status status) { return meaning_of(status).code; }

Response error_response(Status status, std::string_view message) {
  Response response{status, fmt::format("{{\"error\":{}}}", json_string(message))};
  if (status == Status::Unauthorized) response.fields = "WWW-Authenticate: Bearer\r\n";
  if (status == Status::Unavailable) response.fields = "Retry-After: 1\r\n";
  return response;
}

Refusal current_refusal() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const Error& error) {
    return {Status::BadRequest, error.what()};
  } catch (const std::bad_alloc&) {
    return {Status::Unavailable, "the server is out of memory; send less at once, or try later"};
  } catch (const std::exception& error) {
    return {Status::InternalError, fmt::format("a bug in Ferrule: {}", error.what())};
  }
}

Response response_to_exception() {
  const Refusal refusal = current_refusal();
  return error_response(refusal.status, refusal.what());
}

std::string head_of(const Response& response, bool keeps_alive) {
  return fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: {}\r\n{}\r\n",
                     static_cast<int>(response.status), meaning_of(response.status).reason,
                     response.content_type, response.body.size(), keeps_alive ? "keep-alive" : "close",
                     response.fields);
}

void inflate_body(std::string& body, std::string_view encoding, int64_t most_bytes) {
  if (encoding.empty() || encoding == "identity") return;
  if (encoding != "gzip" && encoding != "deflate") {
    refuse(Status::UnsupportedMediaType, "the Content-Encoding '{}' is not supported; use gzip or deflate",
           excerpt(encoding));
  }
  constexpr int kEitherHeader = 32 + MAX_WBITS;
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(body.data()),
                  .avail_in = static_cast<uInt>(body.size())};
  if (inflateInit2(&stream, kEitherHeader) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  std::string plain;
  std::array<char, 1 << 16> piece;
  int outcome = Z_OK;
  while (outcome == Z_OK) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    outcome = inflate(&stream, Z_NO_FLUSH);
    plain.append(piece.data(), piece.size() - stream.avail_out);
    if (std::ssize(plain) > most_bytes) refuse_long_body(most_bytes);
  }
  if (outcome != Z_STREAM_END || stream.avail_in != 0) fail("the body is not one whole {} stream", encoding);
  body = std::move(plain);
}

void refuse_long_body(int64_t most_bytes) {
  refuse(Status::ContentTooLarge, "the body has more than {} bytes; send less at once, or raise --max-body",
         most_bytes);
}

void refuse_long_reply(int64_t most_bytes) {
  refuse(Status::ContentTooLarge,
         "the reply would have more than {} bytes; send less at once, or raise --max-memory", most_bytes);
}

Refusal late_call(double allowed_seconds, std::string_view flag) {
  return {Status::GatewayTimeout,
          fmt::format("the call took more than {} s; raise {} if it may", allowed_seconds, flag)};
}

}  // namespace ferrule::serve
