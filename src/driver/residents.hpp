// Chooses the arrays that outlast a call: what --state and --weights separate make of a model.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "driver/job.hpp"

namespace ferrule::driver {

/// The file that a function came from.
struct Source {
  std::filesystem::path path;
  std::vector<std::string> inputs;  ///< With those that became constants.
};

/// Links the inputs and outputs that the job and the files ask for, and gives the state its first initial
/// values. There is a source for each function.
void choose_state(Program& program, const std::vector<Source>& sources, const Job& job);
/// Once the functions have their final types.
void settle_state(Program& program);

/// Makes constants of the integer weights, except those that --params gave.
void embed_stored_integers(Program& program);

/// The weights that the functions use, and those among `given` that they hold.
std::vector<NamedTensor> gather_weights(const std::vector<ir::Function>& functions,
                                        const std::set<std::string>& given);

/// A function's inputs, or its outputs, that lie in the state.
std::set<std::string> linked_names(const ir::Residents& residents, const std::string& function,
                                   std::string ir::StateLink::* side);

using ArraysByName = std::map<std::string, Tensor*>;
ArraysByName by_name(std::vector<NamedTensor>& arrays);

}  // namespace ferrule::driver
