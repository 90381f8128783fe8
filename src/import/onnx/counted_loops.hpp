// A `while` loop from TensorFlow has no trip count. It carries a counter, its limit and its weights as state.
#pragma once

#include "import/draft.hpp"
#include "import/onnx/proto.hpp"
#include "interpreter/known_values.hpp"

namespace ferrule::import::onnx {

/// True if a Loop's body gives back this member of its state as it got it.
bool passes_through(const GraphProto& body, size_t position);

/// The number of trips, if the conditions before the first and after each are `counter < limit` for a counter
/// that goes up by one. `step` is (index, state...) -> (state..., scan outputs..., condition).
std::optional<ir::Size> counted_trips(interpreter::KnownValues& known, ir::Value first_condition,
                                      const ir::Values& state, const Draft& step);

}  // namespace ferrule::import::onnx
