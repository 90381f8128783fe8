#include "import/torch/advice.hpp"

#include <algorithm>
#include <array>

namespace ferrule::import::torch {
namespace {

/// Parts of the names of operators that `run_decompositions()` keeps, or turns into others that it keeps.
constexpr auto kIndivisible = std::to_array<std::string_view>(
    {"._",       ".q_",    ".range",   ".set_",  "_jvp",       "batch_norm_", "chalf",
     "coalesce", "conv",   "ctc_loss", "cudnn",  "fake_quant", "fbgemm",      "indices",
     "int_repr", "lstsq",  "miopen",   "mkldnn", "nested",     "quantize",    "slice_inverse",
     "smm",      "sparse", "sspaddmm", "values"});

}  // namespace

std::string_view way_around(std::string_view target, bool is_decomposed) {
  const auto names = [&](std::string_view part) { return target.find(part) != std::string_view::npos; };
  if (names("mkldnn_rnn")) return "trace the model with torch.backends.mkldnn.enabled set to False";
  if (names("_functorch") && !is_decomposed)
    return "it is part of `vmap`; call run_decompositions() on the exported program before saving it";
  if (names("fused_moving_avg_obs"))
    return "it is an observer of quantisation-aware training; convert the model before exporting it";
  if (names("_backward")) return "export the model without that gradient, and compile it with --derive vjp";
  if (!target.starts_with("aten."))
    return "it is not one of PyTorch's basic operators; write that step with those, and export the model "
           "again";
  if (is_decomposed || std::ranges::any_of(kIndivisible, names))
    return "write that step with other operators, or do it outside the model";
  return "try run_decompositions() on the exported program before saving it, or write that step with other "
         "operators";
}

}  // namespace ferrule::import::torch
