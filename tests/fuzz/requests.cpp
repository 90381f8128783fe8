#include "fuzz/requests.hpp"

#include <cstdlib>

#include "serve/config_files.hpp"
#include "serve/grpc/methods.hpp"
#include "serve/request_reader.hpp"
#include "serve/routes.hpp"

namespace ferrule::fuzz {
namespace {

using namespace serve;

std::vector<Source> sources() {
  const char* packages = std::getenv(kPackagesVariable);
  FERRULE_CHECK(packages != nullptr);
  std::vector<Source> all;
  for (const std::filesystem::path& folder : std::filesystem::directory_iterator(packages))
    all.push_back({.name = folder.filename().string(), .folder = folder, .labels = {{"stable", 1}}});
  return all;
}

const Catalog& catalog() {
  static const Catalog kCatalog(sources(), [](const std::string&) {});
  return kCatalog;
}

const Settings kSettings{.token = "token",
                         .allows_any_origin = true,
                         .metrics_path = "/other",
                         .workers = 1,
                         .limits = {.body_bytes = 1 << 16, .memory_bytes = 1 << 20}};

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
  const Service service(kSettings, catalog());
  const std::string stream = bytes.starts_with('/') ? as_post(bytes) : std::string(bytes);
  RequestReader reader(kSettings.limits.body_bytes);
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

void answer_grpc_call(std::string_view bytes) {
  const Service service(kSettings, catalog());
  const grpc::Fields call(bytes);
  const std::string_view method = call.bytes(1);
  grpc::admit(service, method, "Bearer token");
  grpc::Route route;
  grpc::find_route(service, method, grpc::Fields(call.bytes(2)), route);
  const std::string reply = route.work ? route.work(nullptr).message.joined() : route.reply.joined();
  try {
    grpc::Fields(reply).has(1);
  } catch (const Error& error) {
    FERRULE_BUG("the reply is damaged: {}", error.what());
  }
}

void read_serving_config(std::string_view bytes) {
  if (bytes.starts_with("server_key")) {
    read_ssl_config(bytes, "ssl.config");
  } else if (bytes.starts_with("prometheus_config")) {
    read_metrics_path(bytes, "monitoring.config");
  } else {
    read_model_config(bytes, "models.config");
  }
}

}  // namespace ferrule::fuzz
