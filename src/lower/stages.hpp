// Emits the steps that are loop nests, singly or as a stage of row tiles.
#pragma once

#include "lower/kernels.hpp"
#include "lower/launch.hpp"
#include "lower/row_tiles.hpp"

namespace ferrule::lower {

/// `outputs` are those of `step.written()`.
void emit_step(Body& body, const Step& step, const Outputs& outputs);

/// `lasting` gives the place of a value that is needed after the stage, and nothing for the others.
void emit_stage(Body& body, const Stage& stage, const std::vector<Step>& steps,
                const std::function<std::optional<Place>(ir::Value)>& lasting);

}  // namespace ferrule::lower
