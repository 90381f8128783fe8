// Calls, loops, branches, tuples, and the ops that change nothing on one device.
#include "import/stablehlo/site.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

Values lower_while(Site& site) {
  if (site.operands.empty()) return {};
  const auto condition = [&](const Values& state) {
    const Values results = site.region(0)(state);
    if (results.size() != 1) fail("its condition must give one result");
    return results[0];
  };
  return while_loop(site.operands, condition, site.region(1));
}

/// A case that a constant rules out is not lowered.
Values lower_cases(Site& site, Value index, const std::vector<int>& order) {
  const auto cases = map_each(order, [&](int position) {
    return std::function<Values()>([&site, position] { return site.region(position)({}); });
  });
  if (index.type() == Type{ElementType::I32, {}} && !cases.empty()) {
    if (const std::optional<Tensor> known = site.constant(index))
      return cases[std::min<uint64_t>(known->integer_at(0), cases.size() - 1)]();
  }
  return branch(index, cases);
}

Values lower_tuple_element(Site& site) {
  if (site.op.operands.size() != 1) fail("it needs one operand");
  const std::vector<ValueType>& parts = site.module().value_types[site.op.operands[0]].parts;
  const size_t index = site.axis("index", static_cast<int>(parts.size()));
  size_t first = 0;
  for (size_t i = 0; i < index; ++i)
    first += parts[i].kind == ValueType::Kind::Tuple ? parts[i].leaves().size() : 1;
  return subrange(site.operands, first, first + parts[index].leaves().size());
}

Values lower_shape_assertion(Site& site) {
  constexpr size_t kMostDetails = 10;
  std::string message = site.text("error_message", "a shape assertion failed");
  // What follows the first sentences repeats the signature, and points to JAX's manual.
  message.resize(
      std::min({message.find(" Using the following"), message.find(" Please see"), message.size()}));
  while (message.ends_with(' ') || message.ends_with('.')) message.pop_back();
  const Values details = subrange(site.operands, 1, 1 + kMostDetails);
  const Origin origin = site.graph().origin();
  site.graph().set_origin(Origin());
  require(site.graph(), site.sizes(site.operand(0), 1)[0], message,
          map_each(details, [&](Value x) { return site.sizes(x, 1)[0]; }));
  site.graph().set_origin(origin);
  return {};
}

/// What the Python package makes of Equinox's and checkify's checks. Its operand is true if the check fails.
Values lower_check(Site& site) {
  if (site.operands.size() != 1 || site.operand(0).type() != Type{ElementType::Bool, {}})
    fail("it needs one operand, a boolean scalar");
  const Require failure{.condition = 0, .message = site.text("error_message"), .is_check = true};
  return if_else(
      site.operand(0), [&] { return site.graph().add(failure).results(); }, [] { return Values{}; });
}

}  // namespace

void add_control_ops(OpTable& table) {
  const Handler pass_on = [](Site& site) { return site.operands; };
  const Handler nothing = [](Site& /*site*/) { return Values{}; };
  const Handler only_device = single([](Site& site) { return integer(site.graph(), ElementType::U32, 0); });
  table.ops.insert({
      {"func.call", [](Site& site) { return site.call(site.text("callee"), site.operands); }},
      {"composite", [](Site& site) { return site.call(site.text("decomposition"), site.operands); }},
      {"while", lower_while},
      {"if",
       [](Site& site) { return lower_cases(site, convert(site.operand(0), ElementType::I32), {1, 0}); }},
      {"case",
       [](Site& site) {
         return lower_cases(site, site.operand(0), axis_range(0, static_cast<int>(site.op.regions.size())));
       }},
      {"tuple", pass_on},
      {"get_tuple_element", lower_tuple_element},
      {"optimization_barrier", pass_on},
      {"builtin.unrealized_conversion_cast", pass_on},
      {"sdy.sharding_constraint", pass_on},
      {"sdy.reshard", pass_on},
      {"sdy.sharding_group", nothing},
      {"after_all", nothing},
      {"create_token", nothing},
      {"partition_id", only_device},
      {"replica_id", only_device},
  });
  table.custom_calls.insert({
      {"shape_assertion", lower_shape_assertion},
      {"ferrule.check", lower_check},
      {"Sharding", pass_on},
      {"annotate_device_placement", pass_on},
      {"LayoutConstraint", pass_on},
      {"xla.sdy.FuncResultSharding", pass_on},
      {"dce_sink", nothing},
  });
}

}  // namespace ferrule::import::stablehlo
