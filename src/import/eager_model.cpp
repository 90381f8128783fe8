#include "import/eager_model.hpp"

#include "import/draw_from_seed.hpp"
#include "import/pad_found_sizes.hpp"
#include "support/error.hpp"

namespace ferrule::import {

Model read_eager_model(std::string format, const Options& options,
                       const std::function<ir::Function(const Options&, RankCase&)>& read) {
  std::map<int, std::optional<Tensor>> answers;
  Options asking_once = options;
  asking_once.constant_for = [&](int position, const ir::Port& input) {
    if (!answers.contains(position) && options.constant_for)
      answers[position] = options.constant_for(position, input);
    return answers[position];
  };
  auto [function, has_cases] =
      read_all_cases([&](RankCase& one_case) { return read(asking_once, one_case); }, options.call_sizes);
  Model model{.format = std::move(format), .ranks_follow_sizes = has_cases};
  if (const ir::Node* draw = first_draw(function.body())) {
    const std::string place = draw->origin ? *draw->origin : "the model";
    function = draw_from_seed(function);
    model.note = fmt::format("{} draws random numbers, so there is a last input '{}'", place,
                             function.input_names.back());
  }
  model.functions.push_back(pad_found_sizes(std::move(function), options.for_derivatives));
  return model;
}

}  // namespace ferrule::import
