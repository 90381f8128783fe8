// Ensembles of decision trees.
#include "import/onnx/operators.hpp"
#include "import/onnx/scores.hpp"
#include "library/forest.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using enum library::Outcome;
using ir::BinaryOp;
using ir::Value;
using ir::Values;
using library::Forest;
using library::TreeNode;

/// In the order of their numbers in `TreeEnsemble`.
constexpr std::array<std::pair<std::string_view, int>, 6> kModes{
    {{"BRANCH_LEQ", kBelow | kSame},
     {"BRANCH_LT", kBelow},
     {"BRANCH_GTE", kAbove | kSame},
     {"BRANCH_GT", kAbove},
     {"BRANCH_EQ", kSame},
     {"BRANCH_NEQ", kBelow | kAbove | kMissing}}};

template <class Item>
const Item& entry(const std::vector<Item>& list, size_t i) {
  if (i >= list.size()) fail("the lists that describe its trees differ in length");
  return list[i];
}

std::vector<double> numbers_or_tensor(Node& node, const std::string& name) {
  return node.numbers(node.has(name) ? name : name + "_as_tensor");
}

/// `aggregate` is SUM, AVERAGE, MIN or MAX. Gives [rows, targets].
Value evaluate(Node& node, const Forest& forest, int64_t targets, std::string_view aggregate) {
  const BinaryOp op =
      aggregate == "MIN" ? BinaryOp::Min : (aggregate == "MAX" ? BinaryOp::Max : BinaryOp::Add);
  const Value total = library::combined_votes(feature_rows(node), forest, targets, op);
  if (op != BinaryOp::Add) return select(equal(total, identity_of(op, F64).double_at(0)), 0, total);
  return aggregate == "AVERAGE" ? total / static_cast<double>(forest.roots.size()) : total;
}

/// The form before opset 5, in which `role` is "target" or "class".
Forest listed_forest(Node& node, const std::string& role) {
  node.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  const Dims trees = node.integers("nodes_treeids");
  const Dims ids = node.integers("nodes_nodeids");
  std::map<std::pair<int64_t, int64_t>, int64_t> places;
  for (size_t i = 0; i < trees.size(); ++i) places[{trees[i], entry(ids, i)}] = static_cast<int64_t>(i);
  const auto place = [&](int64_t tree, int64_t id) {
    if (!places.contains({tree, id})) fail("tree {} has no node {}", tree, id);
    return places.at({tree, id});
  };
  const Dims features = node.integers("nodes_featureids");
  const Dims if_true = node.integers("nodes_truenodeids");
  const Dims if_false = node.integers("nodes_falsenodeids");
  const Dims missing = node.integers("nodes_missing_value_tracks_true", Dims(trees.size(), 0));
  const std::vector<double> thresholds = numbers_or_tensor(node, "nodes_values");
  if (!node.has("nodes_modes")) fail("the attribute 'nodes_modes' is missing");
  Forest forest;
  std::set<int64_t> seen;
  for (int64_t i = 0; i < trees.size(); ++i) {
    if (seen.insert(trees[i]).second) forest.roots.push_back(i);
    const std::string_view name = entry(node.find("nodes_modes")->strings, i);
    const auto mode = std::ranges::find_if(kModes, [&](const auto& known) { return known.first == name; });
    if (mode == kModes.end() && name != "LEAF") fail("there is no node mode '{}'", name);
    forest.nodes.push_back(mode == kModes.end()
                               ? TreeNode{.if_true = i, .if_false = i}
                               : TreeNode{entry(features, i), entry(thresholds, i),
                                          mode->second | (entry(missing, i) != 0 ? kMissing : 0),
                                          place(trees[i], entry(if_true, i)),
                                          place(trees[i], entry(if_false, i))});
  }
  const Dims leaf_trees = node.integers(role + "_treeids");
  const Dims leaf_ids = node.integers(role + "_nodeids");
  const Dims targets = node.integers(role + "_ids");
  const std::vector<double> weights = numbers_or_tensor(node, role + "_weights");
  for (size_t i = 0; i < leaf_trees.size(); ++i)
    forest.nodes[place(leaf_trees[i], entry(leaf_ids, i))].votes[entry(targets, i)] += entry(weights, i);
  return forest;
}

Value with_base(Node& node, Value scores) {
  const std::vector<double> base = numbers_or_tensor(node, "base_values");
  return base.empty() ? scores
                      : scores + broadcast_to(number_list(node, scores.element(), base), scores.shape());
}

Value regress(Node& node) {
  const Value scores = evaluate(node, listed_forest(node, "target"), node.integer("n_targets"),
                                node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  return convert(post_transform(with_base(node, scores), post_transform_name(node)), F32);
}

/// With two classes the leaves may vote for only one: with probabilities if none is negative, or else
/// margins.
Values classify(Node& node) {
  const Dims labels = class_labels(node, "classlabels_int64s");
  const Dims voted = node.integers("class_ids");
  const std::string_view transform = post_transform_name(node);
  Value scores = evaluate(node, listed_forest(node, "class"), std::ssize(labels), "SUM");
  if (labels.size() == 2 && std::set(voted.begin(), voted.end()).size() == 1) {
    const std::vector<double> base = numbers_or_tensor(node, "base_values");
    const Value score =
        slice_axis(scores, 1, voted[0], 1) + (base.empty() ? 0 : base[base.size() == 2 ? voted[0] : 0]);
    const bool is_probability =
        std::ranges::min(numbers_or_tensor(node, "class_weights")) >= 0 && transform != "LOGISTIC";
    scores = ir::concat({is_probability ? 1 - score : -score, score}, 1);
  } else {
    scores = with_base(node, scores);
  }
  return {label_of_highest(node, labels, scores), convert(post_transform(scores, transform), F32)};
}

/// The leaves follow the branches in the tables. A test of membership becomes a chain of tests of equality.
Value ensemble(Node& node) {
  node.ignore({"nodes_hitrates"});
  const Dims features = node.integers("nodes_featureids");
  const Dims targets = node.integers("leaf_targetids");
  const Dims missing = node.integers("nodes_missing_value_tracks_true", Dims(features.size(), 0));
  const std::vector<double> modes = node.numbers("nodes_modes");
  const std::vector<double> splits = node.numbers("nodes_splits");
  const std::vector<double> weights = node.numbers("leaf_weights");
  const std::vector<double> members = node.numbers("membership_values");
  const auto children = [&](const std::string& side) {
    Dims ids = node.integers("nodes_" + side + "nodeids");
    const Dims is_leaf = node.integers("nodes_" + side + "leafs");
    for (size_t i = 0; i < ids.size(); ++i) {
      const bool leads_to_leaf = entry(is_leaf, i) != 0;
      if (ids[i] < 0 || ids[i] >= std::ssize(leads_to_leaf ? targets : features))
        fail("a tree leads to a node that it lacks");
      ids[i] += leads_to_leaf ? std::ssize(features) : 0;
    }
    return ids;
  };
  const Dims if_true = children("true");
  const Dims if_false = children("false");
  Forest forest{std::vector<TreeNode>(features.size()), node.integers("tree_roots")};
  for (size_t i = 0; i < targets.size(); ++i) {
    const int64_t own = std::ssize(forest.nodes);
    forest.nodes.push_back({.if_true = own, .if_false = own, .votes = {{targets[i], entry(weights, i)}}});
  }
  size_t member = 0;
  for (size_t i = 0; i < features.size(); ++i) {
    if (!(entry(modes, i) >= 0 && modes[i] <= kModes.size())) fail("there is no node mode {}", modes[i]);
    const auto mode = static_cast<size_t>(modes[i]);
    const int outcomes =
        (mode < kModes.size() ? kModes[mode].second : 0) | (entry(missing, i) != 0 ? kMissing : 0);
    TreeNode test{features[i], entry(splits, i), outcomes, entry(if_true, i), entry(if_false, i)};
    for (; mode >= kModes.size() && !std::isnan(entry(members, member++));) {
      forest.nodes.push_back({test.feature, members[member - 1], kSame, test.if_true, test.if_false});
      test.if_false = std::ssize(forest.nodes) - 1;
    }
    forest.nodes[i] = test;
  }
  const auto named = [&](std::string_view attribute, int64_t fallback,
                         const std::vector<std::string_view>& names) {
    return entry(names, node.integer(attribute, fallback));
  };
  const Value scores = evaluate(node, forest, node.integer("n_targets"),
                                named("aggregate_function", 1, {"AVERAGE", "SUM", "MIN", "MAX"}));
  return convert(post_transform(scores, named("post_transform", 0,
                                              {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"})),
                 node.input(0).element());
}

}  // namespace

OperatorTable tree_operators() {
  return {
      {"ai.onnx.ml.TreeEnsembleRegressor", 1, regress},
      {"ai.onnx.ml.TreeEnsembleClassifier", 1, classify},
      {"ai.onnx.ml.TreeEnsemble", 5, ensemble},
  };
}

}  // namespace ferrule::import::onnx
