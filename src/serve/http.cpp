#include "serve/http.hpp"

#include <zlib.h>

#include <array>
#include <memory>

#include "serve/json.hpp"

namespace ferrule::serve {
namespace {

std::string_view reason_of(Status status) {
  switch (status) {
    case Status::Ok: return "OK";
    case Status::BadRequest: return "Bad Request";
    case Status::Unauthorized: return "Unauthorized";
    case Status::NotFound: return "Not Found";
    case Status::MethodNotAllowed: return "Method Not Allowed";
    case Status::RequestTimeout: return "Request Timeout";
    case Status::ContentTooLarge: return "Content Too Large";
    case Status::UnsupportedMediaType: return "Unsupported Media Type";
    case Status::HeadTooLarge: return "Request Header Fields Too Large";
    case Status::InternalError: return "Internal Server Error";
    case Status::Unavailable: return "Service Unavailable";
    case Status::GatewayTimeout: return "Gateway Timeout";
  }
  FERRULE_BUG("unknown status");
}

}  // namespace

Response error_response(Status status, std::string_view message) {
  Response response{status, fmt::format("{{\"error\":{}}}", json_string(message))};
  if (status == Status::Unauthorized) response.fields = "WWW-Authenticate: Bearer\r\n";
  if (status == Status::Unavailable) response.fields = "Retry-After: 1\r\n";
  return response;
}

Response response_to_exception() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return error_response(refusal.status, refusal.what());
  } catch (const Error& error) {
    return error_response(Status::BadRequest, error.what());
  } catch (const std::bad_alloc&) {
    return error_response(Status::Unavailable,
                          "the server is out of memory; send less at once, or try later");
  } catch (const std::exception& error) {
    return error_response(Status::InternalError, fmt::format("a bug in Ferrule: {}", error.what()));
  }
}

std::string head_of(const Response& response, bool keeps_alive) {
  return fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: {}\r\n{}\r\n",
                     static_cast<int>(response.status), reason_of(response.status), response.content_type,
                     response.body.size(), keeps_alive ? "keep-alive" : "close", response.fields);
}

void inflate_body(Request& request, int64_t most_bytes) {
  const std::string& encoding = request.content_encoding;
  if (encoding.empty() || encoding == "identity") return;
  if (encoding != "gzip" && encoding != "deflate") {
    refuse(Status::UnsupportedMediaType, "the Content-Encoding '{}' is not supported; use gzip or deflate",
           excerpt(encoding));
  }
  constexpr int kEitherHeader = 32 + MAX_WBITS;
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(request.body.data()),
                  .avail_in = static_cast<uInt>(request.body.size())};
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
  request.body = std::move(plain);
}

void refuse_long_body(int64_t most_bytes) {
  refuse(Status::ContentTooLarge, "the body has more than {} bytes; send less at once, or raise --max-body",
         most_bytes);
}

}  // namespace ferrule::serve
