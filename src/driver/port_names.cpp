#include "driver/port_names.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::driver {
namespace {

bool matches(std::string_view text, std::string_view pattern) {
  const size_t first = pattern.find('*');
  if (first == std::string_view::npos) return text == pattern;
  if (!text.starts_with(pattern.substr(0, first))) return false;
  text.remove_prefix(first);
  pattern.remove_prefix(first + 1);
  for (size_t star = 0; (star = pattern.find('*')) != std::string_view::npos;
       pattern.remove_prefix(star + 1)) {
    const size_t found = text.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + star);
  }
  return text.ends_with(pattern);
}

}  // namespace

std::string path_of(const std::string& name) {
  std::string path = name;
  std::erase_if(path, [](char c) { return c == ']' || c == '\'' || c == '"'; });
  std::ranges::replace_if(path, [](char c) { return c == '[' || c == '.'; }, '/');
  return path;
}

NameIndex::NameIndex(const std::vector<std::string>& names) {
  for (size_t i = 0; i < names.size(); ++i) {
    by_name_.try_emplace(names[i], i);
    by_path_.try_emplace(path_of(names[i]), i);
  }
}

std::optional<size_t> NameIndex::find(const std::string& wanted) const {
  if (const auto exact = by_name_.find(wanted); exact != by_name_.end()) return exact->second;
  const auto alike = by_path_.find(path_of(wanted));
  return alike == by_path_.end() ? std::nullopt : std::optional(alike->second);
}

PortIndex::PortIndex(const std::vector<ir::Port>& ports)
    : names_(map_each(ports, std::mem_fn(&ir::Port::name))),
      paths_(map_each(names_, path_of)),
      exact_(names_) {}

std::vector<int> PortIndex::find(const std::string& pattern) const {
  if (const std::optional<size_t> position = exact_.find(pattern)) return {static_cast<int>(*position)};
  const std::string path = path_of(pattern);
  const std::string beneath = path + "/*";
  std::vector<int> found;
  for (int i = 0; i < paths_.size(); ++i) {
    if (matches(paths_[i], path) || matches(paths_[i], beneath)) found.push_back(i);
  }
  return found;
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr size_t kShown = 12;
  return fmt::format("{}{}", fmt::join(subrange(names, 0, kShown), ", "),
                     names.size() > kShown ? ", ..." : "");
}

}  // namespace ferrule::driver
