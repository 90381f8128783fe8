// What the regressors and classifiers of ai.onnx.ml share.
#pragma once

#include "import/onnx/node.hpp"

namespace ferrule::import::onnx {

/// The first input as floats of [rows, features].
ir::Value feature_rows(Node& node);
ir::Value number_list(Node& node, ElementType type, const std::vector<double>& numbers);
std::string_view post_transform_name(Node& node);
/// Applies NONE, SOFTMAX, LOGISTIC, SOFTMAX_ZERO or PROBIT to [rows, scores].
ir::Value post_transform(ir::Value scores, std::string_view name);
/// The integer labels in this attribute. Fails if the labels are strings.
Dims class_labels(Node& node, std::string_view attribute);
ir::Value label_of_highest(Node& node, const Dims& labels, ir::Value scores);

}  // namespace ferrule::import::onnx
