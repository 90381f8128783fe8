// Carries the model's names and shapes into the loop IR, for those who read a source package.
#pragma once

#include "lower/functions.hpp"

namespace ferrule::lower {

loop::Notes kernel_notes(const plan::Entry& entry, const plan::Step& call, const plan::Kernel& kernel,
                         const Callee& callee);
/// For a Part, or a Stage that threads share.
loop::Notes part_notes(const plan::Entry& entry, const plan::Step& step, const Callee& callee);
loop::Notes body_notes(const plan::Entry& entry);
loop::Notes constant_notes(const plan::Buffer& buffer);

}  // namespace ferrule::lower
