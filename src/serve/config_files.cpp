#include "serve/config_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "serve/folders.hpp"
#include "serve/json.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace ferrule::serve {
namespace {

namespace fs = std::filesystem;

template <class Read>
auto read_in(const fs::path& file, std::string_view text, const Read& read) {
  try {
    return read(parse_text_format(text));
  } catch (Error& error) {
    add_place(error, file.string());
    throw;
  }
}

std::string filled(const TextField& owner, std::string_view name) {
  const TextField& field = owner.at(name);
  if (field.string().empty()) field.reject(fmt::format("'{}' is empty", name));
  return field.text;
}

Policy policy_in(const TextField& choice) {
  choice.allow({"latest", "all", "specific"});
  if (choice.fields.size() > 1) choice.fields[1].reject("a model has one policy; keep one of them");
  Policy policy;
  if (const TextField* latest = choice.find("latest")) {
    latest->allow({"num_versions"});
    if (const TextField* count = latest->find("num_versions"))
      policy.latest = std::max<int64_t>(count->count(), 1);
  } else if (const TextField* all = choice.find("all")) {
    all->allow({});
    policy.latest = INT64_MAX;
  } else if (const TextField* specific = choice.find("specific")) {
    specific->allow({"versions"});
    if (specific->fields.empty()) specific->reject("'specific' names no version; add 'versions: N'");
    for (const TextField& version : specific->fields) policy.specific.insert(version.count());
  }
  return policy;
}

void add_label(const TextField& entry, Source& source) {
  entry.allow({"key", "value"});
  const std::string label = filled(entry, "key");
  const TextField* value = entry.find("value");
  const int64_t number = value != nullptr ? value->count() : 0;
  if (!source.labels.emplace(label, number).second)
    entry.reject(fmt::format("the label '{}' is given twice; keep one", excerpt(label)));
  if (!source.policy.specific.empty() && !source.policy.specific.contains(number)) {
    entry.reject(
        fmt::format("the label '{}' names version {}, which the policy leaves out; add it to 'specific'",
                    excerpt(label), number));
  }
}

Source source_in(const TextField& model) {
  model.allow({"name", "base_path", "model_platform", "model_type", "model_version_policy", "version_labels",
               "logging_config"});
  Source source{.name = filled(model, "name"), .folder = filled(model, "base_path"), .place = model.place()};
  try {
    check_local(source.folder);
  } catch (const Error& error) {
    model.at("base_path").reject(error.what());
  }
  if (const TextField* logging = model.find("logging_config"); logging != nullptr && !logging->fields.empty())
    logging->reject("requests are not logged here; remove 'logging_config', and log them in a proxy");
  if (const TextField* policy = model.find("model_version_policy")) source.policy = policy_in(*policy);
  for (const TextField& field : model.fields) {
    if (field.name == "version_labels") add_label(field, source);
  }
  return source;
}

}  // namespace

/// It is read, not mapped, since an editor may cut it short at any time.
std::string read_config_text(const fs::path& file) {
  check_local(file);
  const Descriptor input(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 1 << 14> piece;
  for (ssize_t count = 1; count != 0;) {
    count = input.get() < 0 ? -1 : ::read(input.get(), piece.data(), piece.size());
    if (count < 0) fail("cannot read {}: {}", file.string(), last_system_error());
    text.append(piece.data(), count);
    if (std::ssize(text) > kMostConfigBytes)
      fail("{}: a configuration may have at most {} bytes", file.string(), kMostConfigBytes);
  }
  return text;
}

std::vector<Source> sources_in(const TextField& config) {
  config.allow({"model_config_list"});
  const TextField& list = config.at("model_config_list");
  list.allow({"config"});
  std::vector<Source> sources;
  std::set<std::string> names;
  for (const TextField& model : list.fields) {
    if (const std::string& name = sources.emplace_back(source_in(model)).name; !names.insert(name).second)
      model.at("name").reject(fmt::format("two models are called '{}'; rename one", excerpt(name)));
  }
  return sources;
}

std::vector<Source> read_model_config(std::string_view text, const fs::path& file) {
  std::vector<Source> sources = read_in(file, text, sources_in);
  for (Source& source : sources) {
    source.is_awaited = true;
    source.place = fmt::format("{}: {}", file.string(), source.place);
  }
  return sources;
}

Tls read_ssl_config(std::string_view text, const fs::path& file) {
  return read_in(file, text, [](const TextField& config) {
    config.allow({"server_key", "server_cert", "custom_ca", "client_verify"});
    Tls tls{filled(config, "server_key"), filled(config, "server_cert")};
    if (const TextField* verify = config.find("client_verify")) tls.verifies_clients = verify->boolean();
    if (tls.verifies_clients) tls.authority = filled(config, "custom_ca");
    return tls;
  });
}

std::string read_metrics_path(std::string_view text, const fs::path& file) {
  return read_in(file, text, [](const TextField& config) {
    config.allow({"prometheus_config"});
    const TextField* prometheus = config.find("prometheus_config");
    if (prometheus != nullptr) prometheus->allow({"enable", "path"});
    const TextField* path = prometheus != nullptr ? prometheus->find("path") : nullptr;
    return std::string(path != nullptr ? path->string() : "");
  });
}

}  // namespace ferrule::serve
