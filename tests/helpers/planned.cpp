#include "helpers/planned.hpp"

#include "driver/pipeline.hpp"
#include "ir/builder.hpp"
#include "ir/rewriter.hpp"

namespace ferrule::testing {

plan::Plan plan_of(const ir::Function& function, const CompileOptions& options,
                   const target::Target& target) {
  driver::Program program;
  program.functions.push_back(ir::Rewriter().run(function));
  return driver::plan_for(std::move(program), {options}, target);
}

ir::Value weights(ir::Function& function, const Dims& dims) {
  const int number = function.graph->node_count();
  Tensor values(ElementType::F32, dims);
  for (int64_t i = 0; i < std::min<int64_t>(values.count(), 4096); ++i)
    values.set_double(i, static_cast<double>((i * 7 + number) % 101 - 50) / 256);
  return weight(*function.graph, "w" + std::to_string(number), values);
}

}  // namespace ferrule::testing
