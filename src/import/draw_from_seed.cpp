#include "import/draw_from_seed.hpp"

#include <utility>

#include "import/import.hpp"
#include "ir/rewriter.hpp"
#include "library/random.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::import {
namespace {

using namespace ir;
using enum ElementType;

Value derived_key(Value key, Value number) {
  const Values words = library::threefry(key, convert(number, U64));
  return library::from_words(words[0], words[1]);
}

class Seeder : public Rewriter {
 public:
  explicit Seeder(const Function& function) : body_(function.body()) {}

 private:
  Value next_key() { return derived_key(key_, integer(graph(), U64, places_++)); }

  Values inline_region(const Region& region, const Values& arguments) override {
    if (&region == &body_) key_ = convert(graph().add_parameter({I64, {}}), U64);
    return Rewriter::inline_region(region, arguments);
  }

  Values run_turn(const Region& region, const Values& arguments, Value turn) {
    const Value outer = std::exchange(key_, derived_key(next_key(), turn));
    Values results = inline_region(region, arguments);
    key_ = outer;
    return results;
  }

  Values rewrite(const Node& node, const Values& operands) override {
    if (library::is_open_key(node)) return {next_key()};
    const bool draws =
        std::ranges::any_of(node.regions, [](const Region* inner) { return first_draw(*inner); });
    if (draws && node.as<Repeat>()) {
      return repeat(graph(), node.as<Repeat>()->count, operands, [&](Value turn, const Values& state) {
        return run_turn(*node.regions[0], joined({turn}, state), turn);
      });
    }
    if (!draws || !node.as<While>()) return copy(node, operands);
    const auto goes_on = [&](const Values& s) { return run_turn(*node.regions[0], subrange(s, 1), s[0])[0]; };
    const auto step = [&](const Values& s) {
      return joined({s[0] + 1}, run_turn(*node.regions[1], subrange(s, 1), s[0]));
    };
    return subrange(while_loop(joined({integer(graph(), I64, 0)}, operands), goes_on, step), 1);
  }

  const Region& body_;
  Value key_;
  int64_t places_ = 0;
};

}  // namespace

const Node* first_draw(const Region& region) {
  for (const Node* node : region.nodes) {
    if (library::is_open_key(*node)) return node;
    for (const Region* inner : node->regions) {
      if (const Node* found = first_draw(*inner)) return found;
    }
  }
  return nullptr;
}

Function draw_from_seed(const Function& function) {
  Function result = Seeder(function).run(function);
  UniqueNames names;
  for (const std::string& name : function.input_names) names.claim(name);
  result.input_names.push_back(names.claim(std::string(kSeed)));
  return result;
}

}  // namespace ferrule::import
