#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "serve/http.hpp"

namespace ferrule::serve {

/// Makes requests of a connection's bytes, in whatever pieces they come. After it throws, it is of no further
/// use.
class RequestReader {
 public:
  explicit RequestReader(int64_t most_body_bytes);
  ~RequestReader();

  void receive(std::string_view bytes) { unread_ += bytes; }
  /// Whether any byte of the present request has come.
  bool has_begun() const;

  /// False until enough bytes have come. Then `request()` is complete but for its body.
  bool read_head();
  /// False until enough bytes have come. The body grows with them, not with the length that the head
  /// declares.
  bool read_body();

  Request& request() { return request_; }
  void begin_next();

 private:
  struct Parser;

  /// False if the parser needs more bytes.
  bool advance();

  int64_t most_body_bytes_;
  std::string unread_;
  size_t position_ = 0;
  Request request_;
  std::unique_ptr<Parser> parser_;
};

}  // namespace ferrule::serve
