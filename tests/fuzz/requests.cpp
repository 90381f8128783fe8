#include "fuzz/requests.hpp"

#include <cstdlib>

#include "serve/request_reader.hpp"
#include "serve/routes.hpp"

namespace ferrule::fuzz {
namespace {

using namespace serve;

const Catalog& catalog() {
  static const Catalog kCatalog = [] {
    const char* packages = std::getenv(kPackagesVariable);
    FERRULE_CHECK(packages != nullptr);
    Catalog models;
    for (const std::filesystem::path& folder : std::filesystem::directory_iterator(packages))
      models.emplace_back(Source{folder.filename().string(), folder}, [](const std::string&) {});
    return models;
  }();
  return kCatalog;
}

std::string as_post(std::string_view listing) {
  const size_t line_end = std::min(listing.find('\n'), listing.size());
  std::string body(listing.substr(line_end));
  std::string fields = "Authorization: Bearer token\r\n";
  if (const size_t json_end = body.find('\0'); json_end != std::string::npos) {
    body.erase(json_end, 1);
    fields += fmt::format("Inference-Header-Content-Length: {}\r\n", json_end);
  }
  return fmt::format("POST {} HTTP/1.1\r\n{}Content-Length: {}\r\n\r\n{}", listing.substr(0, line_end),
                     fields, body.size(), body);
}

void answer(const Service& service, const Request& request) {
  const Route route = find_route(service, request);
  const Response response = route.work ? route.work(request) : route.response;
  if (response.status == Status::InternalError) FERRULE_BUG("{}", response.body);
  try {
    if (response.content_type == "application/json") JsonDocument(response.body).root().object("a reply");
  } catch (const Error& error) {
    FERRULE_BUG("{}: {}", error.what(), response.body);
  }
  if (response.status != Status::Ok) throw Error(response.body);
}

}  // namespace

void answer_requests(std::string_view bytes) {
  const Settings settings{.token = "token", .limits = {.body_bytes = 1 << 16, .memory_bytes = 1 << 20}};
  const Service service{settings, catalog()};
  const std::string stream = bytes.starts_with('/') ? as_post(bytes) : std::string(bytes);
  RequestReader reader(settings.limits.body_bytes);
  bool has_head = false;
  const size_t piece = 1 + stream.size() % 97;
  for (size_t start = 0; start < stream.size(); start += piece) {
    reader.receive(std::string_view(stream).substr(start, piece));
    while (has_head || reader.read_head()) {
      if (!std::exchange(has_head, true)) authorize(service, reader.request());
      if (!reader.read_body()) break;
      answer(service, reader.request());
      reader.begin_next();
      has_head = false;
    }
  }
}

}  // namespace ferrule::fuzz
