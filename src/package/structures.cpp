#include "package/structures.hpp"

#include <array>

#include "derive/functions.hpp"
#include "package/source_text.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::package {
namespace {

using Strings = std::vector<std::string>;

/// Any further dots stay in the last key. It bounds the recursion, ours and that of the user's compiler.
constexpr size_t kDeepestPath = 32;

Strings keys_of(std::string_view name) {
  Strings keys;
  for (size_t dot = 0; keys.size() + 1 < kDeepestPath && (dot = name.find('.')) != std::string_view::npos;
       name.remove_prefix(dot + 1))
    keys.emplace_back(name.substr(0, dot));
  keys.emplace_back(name);
  return keys;
}

/// The names that the model itself has, as opposed to those that its derivatives add.
std::set<std::string> own_names(const backend::Library& library) {
  std::set<std::string> derivatives;
  for (const backend::CompiledFunction& function : library.functions) {
    for (const derive::Kind kind : derive::find_kinds(derive::kind_names()))
      derivatives.insert(derive::name_of(kind, function.signature.name));
  }
  std::set<std::string> names;
  for (const backend::CompiledFunction& function : library.functions) {
    if (derivatives.contains(function.signature.name)) continue;
    for (const ir::Port& port : joined(function.signature.inputs, function.signature.outputs))
      names.insert(port.name);
  }
  for (const ir::StateLink& link : library.residents.links) names.insert({link.input, link.output});
  return names;
}

/// A derivative's `state.x_tangent` becomes `state_tangent.x`, so that `state_tangent` has `state`'s type.
Strings with_role_first(Strings keys) {
  constexpr std::array<std::string_view, 4> kRoles{"_tangent", "_cotangent", "_weight", "_hvp"};
  for (const std::string_view role : kRoles) {
    if (!keys.back().ends_with(role)) continue;
    keys.back().resize(keys.back().size() - role.size());
    keys.front() += role;
    break;
  }
  return keys;
}

/// Equal for members that are declared alike, whatever their keys.
std::string form_of(const Member& member) {
  return fmt::format("[{}]{}{}", fmt::join(member.counts, ","), member.is_flat ? "flat " : "",
                     member.record ? std::to_string(*member.record) : to_string(member.type));
}

struct Item {
  Strings keys;
  bool is_flat;
  Leaf* leaf;      ///< Its steps grow from the last to the first.
  Dims indices{};  ///< Those of the step that is yet to be added.
};
using Items = std::vector<Item*>;

/// By their key at `depth`, in order of first mention. An array is always alone, even if its name is repeated
/// or begins another's.
std::vector<Items> groups_of(const Items& items, size_t depth) {
  std::vector<Items> groups;
  std::map<std::string, size_t> group_of;
  for (Item* item : items) {
    const bool is_array = item->keys.size() == depth + 1;
    const size_t group =
        is_array ? groups.size() : group_of.try_emplace(item->keys[depth], groups.size()).first->second;
    if (group == groups.size()) groups.emplace_back();
    groups[group].push_back(item);
  }
  return groups;
}

/// Puts the groups in order if their keys are 0, 1, 2, ... in any order, as a dict's sorted texts are.
bool sort_as_sequence(std::vector<Items>& groups, size_t depth) {
  std::map<std::string, Items> by_key;
  for (const Items& group : groups) by_key.emplace(group[0]->keys[depth], group);
  std::vector<Items> sorted;
  while (sorted.size() < groups.size()) {
    const auto next = by_key.find(std::to_string(sorted.size()));
    if (next == by_key.end()) return false;
    sorted.push_back(next->second);
  }
  groups = std::move(sorted);
  return true;
}

class Builder {
 public:
  explicit Builder(const backend::Library& library, std::vector<Record>& records)
      : own_names_(own_names(library)), records_(records) {}

  Root root(const std::vector<ir::Port>& ports, bool has_roles,
            const std::vector<ir::Findings::Extent>& found = {}) {
    Root root{.leaves = map_each(ports, [](const ir::Port& port) { return Leaf{port}; })};
    std::vector<Item> items;
    for (Leaf& leaf : root.leaves) {
      const Strings keys = keys_of(leaf.port.name);
      items.push_back(
          {has_roles && !own_names_.contains(leaf.port.name) ? with_role_first(keys) : keys, false, &leaf});
    }
    for (const auto [output, axis] : found) items[output].is_flat |= axis > 0;
    Items all;
    for (Item& item : items) all.push_back(&item);
    const std::vector<Items> groups = groups_of(all, 0);
    Record record{"", members_of(groups, 0, "")};
    root.record = static_cast<int>(records_.size());
    records_.push_back(std::move(record));
    add_steps(groups, root.record);
    for (Leaf& leaf : root.leaves) std::ranges::reverse(leaf.steps);
    return root;
  }

 private:
  std::vector<Member> members_of(const std::vector<Items>& groups, size_t depth, const std::string& prefix) {
    return map_each(groups, [&](const Items& group) {
      const Item& first = *group[0];
      const std::string& key = first.keys[depth];
      Member member = first.keys.size() == depth + 1
                          ? Member{.type = first.leaf->port.type, .is_flat = first.is_flat}
                          : subtree(group, depth + 1, prefix + key + ".");
      member.key = key;
      return member;
    });
  }

  /// `path` ends in a dot.
  Member subtree(const Items& items, size_t depth, const std::string& path) {
    std::vector<Items> groups = groups_of(items, depth);
    const bool is_sequence = sort_as_sequence(groups, depth);
    const size_t first_new = records_.size();
    std::vector<Member> members = members_of(groups, depth, path);
    const Strings forms = map_each(members, form_of);
    if (!is_sequence || std::ranges::count(forms, forms[0]) != std::ssize(forms)) {
      const int record = shared({path, std::move(members)});
      add_steps(groups, record);
      return {.record = record};
    }
    for (int64_t i = 0; i < std::ssize(groups); ++i) {
      for (Item* item : groups[i]) item->indices.insert(item->indices.begin(), i);
    }
    // The elements' types serve them all, so their paths lose the "0.".
    for (size_t i = first_new; i < records_.size(); ++i) records_[i].path.erase(path.size(), 2);
    members[0].counts.insert(members[0].counts.begin(), std::ssize(groups));
    return members[0];
  }

  int shared(Record record) {
    Strings form;
    for (const Member& member : record.members) form.insert(form.end(), {member.key, form_of(member)});
    const auto [known, is_new] = by_form_.try_emplace(form, static_cast<int>(records_.size()));
    if (is_new) records_.push_back(std::move(record));
    return known->second;
  }

  static void add_steps(const std::vector<Items>& groups, int record) {
    for (int member = 0; member < groups.size(); ++member) {
      for (Item* item : groups[member])
        item->leaf->steps.push_back({record, member, std::exchange(item->indices, {})});
    }
  }

  std::set<std::string> own_names_;
  std::vector<Record>& records_;
  std::map<Strings, int> by_form_;
};

}  // namespace

Structures::Structures(const backend::Library& library) {
  Builder builder(library, records);
  for (const backend::CompiledFunction& function : library.functions) {
    const ir::Signature& signature = function.signature;
    // The name of a block ends in that of a variable, which may itself look like a role: `dy_dp.fc_weight`.
    const bool gives_blocks = signature.name.ends_with("jacobian") || signature.name.ends_with("hessian");
    inputs.push_back(builder.root(signature.inputs, true));
    outputs.push_back(builder.root(signature.outputs, !gives_blocks, signature.findings.extents));
  }
  if (library.residents.state.empty()) return;
  state = builder.root(
      map_each(library.residents.state,
               [](const NamedTensor& array) { return ir::Port{array.name, ir::type_of(array.value)}; }),
      false);
}

const Member& Structures::member_of(const Leaf& leaf) const {
  return records[leaf.steps.back().record].members[leaf.steps.back().member];
}

MemberNames c_member_names(const Structures& structures) {
  return map_each(structures.records, [](const Record& record) {
    UniqueNames unique;
    Strings names(record.members.size());
    // A key that is an identifier already must never come to mean another member.
    std::set<std::string> keys;
    for (const Member& member : record.members) keys.insert(member.key);
    for (const bool is_exact : {true, false}) {
      for (size_t i = 0; i < names.size(); ++i) {
        const std::string name = to_identifier(record.members[i].key, "item");
        if ((name == record.members[i].key) != is_exact) continue;
        do {
          names[i] = to_member_name(unique.claim(name));
        } while (names[i] != record.members[i].key && keys.contains(names[i]));
      }
    }
    return names;
  });
}

std::string c_access(const Leaf& leaf, const MemberNames& names) {
  std::string text;
  for (const Step& step : leaf.steps) {
    text += (text.empty() ? "" : ".") + names[step.record][step.member];
    for (const int64_t index : step.indices) text += fmt::format("[{}]", index);
  }
  return text;
}

std::string remark_on(const Member& member, const std::string& name) {
  Strings parts;
  if (name != member.key) parts.push_back(fmt::format("the model's \"{}\"", escaped(member.key)));
  if (!member.record) {
    const ElementType element = member.type.element;
    if (member.has_symbolic_shape() || member.is_flat || is_half(element) || element == ElementType::Bool ||
        is_complex(element) || element_count(member.type.shape) == 0)
      parts.push_back(escaped(to_string(member.type)));
    if (member.is_flat) parts.emplace_back("at most, and dense by its true extents");
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace ferrule::package
