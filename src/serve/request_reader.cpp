// The only file that includes Beast.
#include "serve/request_reader.hpp"

#include <boost/beast/core/string.hpp>
#include <boost/beast/http/parser.hpp>

#include "support/names.hpp"

namespace ferrule::serve {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;

/// Room for any token or cookie that a proxy lets through.
constexpr size_t kMostHeadBytes = 32 << 10;

/// Beast's concept of a body, for one that is appended to a string elsewhere.
struct AppendedBody {
  using value_type = std::string*;

  struct reader {
    template <class Head>
    reader(Head&, value_type& body) : text(body) {}

    static void init(const boost::optional<uint64_t>&, error_code& error) { error = {}; }
    static void finish(error_code& error) { error = {}; }
    size_t put(boost::asio::const_buffer bytes, error_code& error) {
      error = {};
      text->append(static_cast<const char*>(bytes.data()), bytes.size());
      return bytes.size();
    }

    value_type& text;
  };
};

[[noreturn]] void refuse_long_head() {
  refuse(Status::HeadTooLarge, "the request's header lines have more than {} bytes", kMostHeadBytes);
}

}  // namespace

struct RequestReader::Parser : http::request_parser<AppendedBody> {};

RequestReader::RequestReader(int64_t most_body_bytes) : most_body_bytes_(most_body_bytes) { begin_next(); }
RequestReader::~RequestReader() = default;

void RequestReader::begin_next() {
  std::string().swap(request_.body);  // Assigning would keep a large body's memory.
  request_ = {};
  parser_ = std::make_unique<Parser>();
  parser_->header_limit(kMostHeadBytes);
  // The limit is checked here, since some releases of Beast lose that error.
  parser_->body_limit(UINT64_MAX);
  parser_->get().body() = &request_.body;
}

bool RequestReader::has_begun() const {
  return parser_->got_some() || unread_.find_first_not_of("\r\n", position_) != std::string::npos;
}

bool RequestReader::advance() {
  error_code error = http::error::need_more;
  if (position_ < unread_.size()) position_ += parser_->put(boost::asio::buffer(unread_) + position_, error);
  if (!error) return true;
  if (error == http::error::header_limit) refuse_long_head();
  if (error != http::error::need_more) fail("this is not a valid HTTP/1.1 request ({})", error.message());
  unread_.erase(0, std::exchange(position_, 0));
  // Beast bounds neither a chunk's own header nor the trailer.
  if (unread_.size() > kMostHeadBytes) refuse_long_head();
  return false;
}

bool RequestReader::read_head() {
  // Some clients end a body with a line end that they do not count.
  if (!parser_->got_some())
    position_ = std::min(unread_.find_first_not_of("\r\n", position_), unread_.size());
  while (!parser_->is_header_done()) {
    if (!advance()) return false;
  }
  const auto& head = parser_->get();
  request_.method = std::string(head.method_string());
  request_.target = std::string(head.target());
  request_.authorization = std::string(head[http::field::authorization]);
  request_.content_encoding = to_lower(std::string(head[http::field::content_encoding]));
  request_.json_length = std::string(head["Inference-Header-Content-Length"]);
  request_.keeps_alive = parser_->keep_alive();
  request_.expects_continue =
      head.version() >= 11 && boost::beast::iequals(head[http::field::expect], "100-continue");
  if (head.count(http::field::transfer_encoding) > 0 &&
      !(parser_->chunked() && boost::beast::iequals(head[http::field::transfer_encoding], "chunked")))
    fail("the only Transfer-Encoding that is supported is chunked");
  if (parser_->content_length().value_or(0) > static_cast<uint64_t>(most_body_bytes_))
    refuse_long_body(most_body_bytes_);
  return true;
}

bool RequestReader::read_body() {
  while (!parser_->is_done()) {
    if (!advance()) return false;
    if (std::ssize(request_.body) > most_body_bytes_) refuse_long_body(most_body_bytes_);
  }
  return true;
}

}  // namespace ferrule::serve
