// The preprocessing and the linear models of ai.onnx.ml.
#include <numbers>

#include "import/onnx/operators.hpp"
#include "import/onnx/scores.hpp"
#include "library/attention.hpp"
#include "library/channel_norms.hpp"
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/special.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Value;
using ir::Values;
using library::along;

Value integer_list(Node& node, const Dims& integers) {
  return constant(node.graph(), Tensor::from_integers(I64, {std::ssize(integers)}, integers));
}

/// One number, or one for each feature.
Value per_feature(Node& node, Value x, const std::vector<double>& numbers) {
  return broadcast_to(number_list(node, x.element(), numbers), x.shape());
}

Value scale(Node& node) {
  Value x = convert(node.input(0), node.input(0).element() == F64 ? F64 : F32);
  if (node.has("offset")) x = x - per_feature(node, x, node.numbers("offset"));
  if (node.has("scale")) x = x * per_feature(node, x, node.numbers("scale"));
  return convert(x, F32);
}

Value normalize(Node& node) {
  const Value x = feature_rows(node);
  const std::string_view kind = node.choice("norm", {"MAX", "L1", "L2"});
  const Value norm = along(
      kind == "MAX" ? reduce(ir::BinaryOp::Max, x, {1}) : library::vector_norm(x, {1}, kind == "L1" ? 1 : 2),
      x, {0});
  return convert(reshape(select(equal(norm, 0), x, x / norm), node.input(0).shape()), F32);
}

Value impute(Node& node) {
  const Value x = node.input(0);
  const double missing = node.number("replaced_value_float", 0);
  const int64_t missing_integer = node.integer("replaced_value_int64", 0);
  if (is_float(x.element())) {
    return select(std::isnan(missing) ? is_nan(x) : equal(x, missing),
                  per_feature(node, x, node.numbers("imputed_value_floats")), x);
  }
  const Value imputed = convert(integer_list(node, node.integers("imputed_value_int64s")), x.element());
  return select(equal(x, integer(node.graph(), x.element(), missing_integer)),
                broadcast_to(imputed, x.shape()), x);
}

Value binarize(Node& node) {
  const Value x = node.input(0);
  return convert(convert(x, F64) > node.number("threshold", 0), x.element());
}

Value extract_features(Node& node) {
  const Value x = node.input(0).rank() == 1 ? expand_axes(node.input(0), {0}) : node.input(0);
  return take(x, x.rank() - 1, library::flattened(node.input(1)));
}

Value join_features(Node& node) {
  const Dims widths = node.integers("inputdimensions");
  Values parts = node.inputs();
  if (widths.size() != parts.size()) fail("there are {} widths for {} inputs", widths.size(), parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    const Value rows = parts[i].rank() < 2 ? reshape(parts[i], {1, element_count(parts[i].shape())})
                                           : library::regroup(parts[i], 1, parts[i].rank(), {-1});
    parts[i] = library::with_length(convert(rows, F32), 1, widths[i]);
  }
  return concat(parts, 1);
}

/// Whether each element equals each key, along a new last axis. NaN equals NaN.
Value matches(Value x, Value keys) {
  const Values both = ir::broadcast_together({expand_axes(x, {x.rank()}), convert(keys, x.element())});
  return equal(both[0], both[1]) | (is_nan(both[0]) & is_nan(both[1]));
}

Value encode_one_hot(Node& node) {
  node.ignore({"zeros"});
  return convert(matches(convert(node.input(0), I64), integer_list(node, node.integers("cats_int64s"))), F32);
}

Value encode_labels(Node& node) {
  const auto list = [&](const std::string& role) {
    if (node.has(role + "_strings"))
      fail("strings are not supported; turn them into numbers before the call");
    if (node.has(role + "_tensor"))
      return library::flattened(constant(node.graph(), node.tensor(role + "_tensor")));
    return node.has(role + "_floats") ? number_list(node, F32, node.numbers(role + "_floats"))
                                      : integer_list(node, node.integers(role + "_int64s"));
  };
  node.ignore({"default_string", "default_float", "default_int64"});
  const Value values = list("values");
  const Value found = matches(node.input(0), list("keys"));
  const int last = found.rank() - 1;
  const Value position =
      reduce(ir::BinaryOp::Max, select(found, library::positions_in(found, last), -1), {last});
  Value otherwise = is_float(values.element())
                        ? scalar(node.graph(), F32, node.number("default_float", -0.0))
                        : integer(node.graph(), I64, node.integer("default_int64", -1));
  if (node.has("default_tensor"))
    otherwise = reshape(constant(node.graph(), node.tensor("default_tensor")), {});
  return select(position < 0, convert(otherwise, values.element()), take(values, 0, position));
}

/// How often each of `grams`, [count, length], occurs in each row with this step between its tokens.
Value occurrences(Value rows, Value grams, int64_t step) {
  const Value seen = expand_axes(windows(rows, {1}, {grams.extent(1)}, {1}, {step}), {2});
  const Values both = ir::broadcast_together({seen, grams});
  return sum(convert(reduce(ir::BinaryOp::And, equal(both[0], both[1]), {3}), F32), {1});
}

Value count_ngrams(Node& node) {
  if (node.has("pool_strings")) fail("strings are not supported; turn them into numbers before the call");
  const bool is_one_row = node.input(0).rank() == 1;
  const Value rows = convert(is_one_row ? expand_axes(node.input(0), {0}) : node.input_of_rank(0, 2), I64);
  const Value pool = integer_list(node, node.integers("pool_int64s"));
  const Dims starts = joined(node.integers("ngram_counts"), {pool.extent(0).constant()});
  const Dims places = node.integers("ngram_indexes");
  if (places.empty()) fail("it has no n-grams");
  const int64_t shortest = node.integer("min_gram_length");
  const int64_t longest = node.integer("max_gram_length");
  Values counts;
  for (int64_t length = 1; length < starts.size(); ++length) {
    const Value grams = library::reshape_with_rest(
        library::slice_between(pool, 0, starts[length - 1], starts[length], 1), {-1, length});
    Value count = full(node.graph(), {F32, {rows.extent(0), grams.extent(0)}}, 0);
    const int64_t most_skips =
        std::min<int64_t>(node.integer("max_skip_count"), length == 1 ? 0 : rows.extent(1).bounds().high);
    const bool counts_length = length >= shortest && length <= longest;
    for (int64_t skip = 0; counts_length && skip <= most_skips; ++skip)
      count = count + occurrences(rows, grams, skip + 1);
    counts.push_back(count);
  }
  const Value zeros = full(node.graph(), {F32, {ir::Size(std::ranges::max(places)) + 1, rows.extent(0)}}, 0);
  Value y = transpose(library::put_points(zeros, {integer_list(node, places)},
                                          transpose(concat(counts, 1), {1, 0}), ir::BinaryOp::Add),
                      {1, 0});
  const std::string_view mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF") y = minimum(y, 1);
  if (!node.numbers("weights").empty() && mode != "TF") y = y * per_feature(node, y, node.numbers("weights"));
  return is_one_row ? squeeze(y, {0}) : y;
}

Value linear_scores(Node& node, int64_t count) {
  const Value x = feature_rows(node);
  const Value weights =
      library::reshape_with_rest(number_list(node, x.element(), node.numbers("coefficients")), {count, -1});
  const Value product = dot(x, weights, {{1}, {1}});
  return node.numbers("intercepts").empty()
             ? product
             : product + per_feature(node, product, node.numbers("intercepts"));
}

Value regress(Node& node) {
  return convert(post_transform(linear_scores(node, node.integer("targets", 1)), post_transform_name(node)),
                 F32);
}

Values classify(Node& node) {
  node.ignore({"multi_class"});
  const Dims labels = class_labels(node, "classlabels_ints");
  const int64_t intercepts = std::ssize(node.numbers("intercepts"));
  Value scores = linear_scores(node, intercepts > 0 ? intercepts : std::ssize(labels));
  if (scores.extent(1) == 1 && labels.size() == 2) scores = ir::concat({-scores, scores}, 1);
  return {label_of_highest(node, labels, scores),
          convert(post_transform(scores, post_transform_name(node)), F32)};
}

/// A map from each label to its score is given as the matrix of scores, with the labels in their order.
Value zip_map(Node& node) {
  node.ignore({"classlabels_int64s", "classlabels_strings"});
  return node.input(0);
}

}  // namespace

Value feature_rows(Node& node) {
  const Value x = node.input(0).rank() == 1 ? expand_axes(node.input(0), {0}) : node.input_of_rank(0, 2);
  return convert(x, x.element() == F64 ? F64 : F32);
}

Value number_list(Node& node, ElementType type, const std::vector<double>& numbers) {
  return constant(node.graph(), Tensor::from_doubles(type, {std::ssize(numbers)}, numbers));
}

std::string_view post_transform_name(Node& node) {
  return node.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

Value post_transform(Value scores, std::string_view name) {
  if (name == "SOFTMAX") return library::softmax(scores, {1});
  if (name == "LOGISTIC") return logistic(scores);
  if (name == "SOFTMAX_ZERO")
    return library::masked_softmax(select(abs(scores) > 1e-7, scores, -library::kInfinity), 1);
  return name == "PROBIT" ? library::erf_inv(scores * 2 - 1) * std::numbers::sqrt2 : scores;
}

Dims class_labels(Node& node, std::string_view attribute) {
  if (node.has("classlabels_strings"))
    fail("its labels are strings, which are not supported; fit the model on integer labels");
  return node.integers(attribute);
}

Value label_of_highest(Node& node, const Dims& labels, Value scores) {
  return take(integer_list(node, labels), 0,
              library::arg_extreme(ir::BinaryOp::Max, scores, 1, library::Tie::First));
}

OperatorTable ml_operators() {
  return {
      {"TfIdfVectorizer", 9, count_ngrams},
      {"ai.onnx.ml.Scaler", 1, scale},
      {"ai.onnx.ml.Normalizer", 1, normalize},
      {"ai.onnx.ml.Imputer", 1, impute},
      {"ai.onnx.ml.Binarizer", 1, binarize},
      {"ai.onnx.ml.ArrayFeatureExtractor", 1, extract_features},
      {"ai.onnx.ml.FeatureVectorizer", 1, join_features},
      {"ai.onnx.ml.OneHotEncoder", 1, encode_one_hot},
      {"ai.onnx.ml.LabelEncoder", 2, encode_labels},
      {"ai.onnx.ml.LinearRegressor", 1, regress},
      {"ai.onnx.ml.LinearClassifier", 1, classify},
      {"ai.onnx.ml.ZipMap", 1, zip_map},
  };
}

}  // namespace ferrule::import::onnx
