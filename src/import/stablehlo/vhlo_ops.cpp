#include "import/stablehlo/vhlo_ops.hpp"

#include <algorithm>
#include <map>

#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using Names = std::vector<std::string_view>;

std::map<std::string_view, Names> list_properties() {
  const Names convolution{"batch_group_count",
                          "feature_group_count",
                          "input_batch_dimension",
                          "input_feature_dimension",
                          "input_spatial_dimensions",
                          "kernel_input_feature_dimension",
                          "kernel_output_feature_dimension",
                          "kernel_spatial_dimensions",
                          "lhs_dilation",
                          "output_batch_dimension",
                          "output_feature_dimension",
                          "output_spatial_dimensions",
                          "precision_config",
                          "rhs_dilation",
                          "window_reversal",
                          "window_strides"};
  const Names custom_call{
      "api_version",     "backend_config",  "call_target_name",       "called_computations",
      "has_side_effect", "operand_layouts", "output_operand_aliases", "result_layouts"};
  const Names dot{"lhs_batching_dimensions", "lhs_contracting_dimensions", "precision_config",
                  "rhs_batching_dimensions", "rhs_contracting_dimensions"};
  const Names dot_algorithm{"accumulation_type",  "allow_imprecise_accumulation", "lhs_component_count",
                            "lhs_precision_type", "num_primitive_operations",     "rhs_component_count",
                            "rhs_precision_type"};
  const Names gather{"collapsed_slice_dims", "index_vector_dim", "indices_are_sorted", "offset_dims",
                     "start_index_map"};
  const Names batched_gather = joined(gather, {"operand_batching_dims", "start_indices_batching_dims"});
  const Names scatter{"index_vector_dim",     "indices_are_sorted",
                      "inserted_window_dims", "scatter_dims_to_operand_dims",
                      "unique_indices",       "update_window_dims"};
  const Names composite{"composite_attributes", "decomposition", "name", "version"};
  const Names batch_norm{"epsilon", "feature_index"};
  std::map<std::string_view, Names> table{
      {"batch_norm_grad_v1", batch_norm},
      {"batch_norm_inference_v1", batch_norm},
      {"batch_norm_training_v1", batch_norm},
      {"broadcast_in_dim_v1", {"broadcast_dimensions"}},
      {"broadcast_v1", {"broadcast_sizes"}},
      {"call_v1", {"callee"}},
      {"cholesky_v1", {"lower"}},
      {"compare_v1", {"compare_type", "comparison_direction"}},
      {"composite_v1", composite},
      {"composite_v2", composite},
      {"concatenate_v1", {"dimension"}},
      {"constant_v1", {"value"}},
      {"convolution_v1", joined(convolution, {"padding"})},
      {"custom_call_v1", custom_call},
      {"custom_call_v2", joined(custom_call, {"result_tilings"})},
      {"dot_general_v1", dot},
      {"dot_general_v2", joined(dot, dot_algorithm)},
      {"dot_v1", {"precision_config"}},
      {"dynamic_broadcast_in_dim_v1",
       {"broadcast_dimensions", "known_expanding_dimensions", "known_nonexpanding_dimensions"}},
      {"dynamic_conv_v1", joined(convolution, {"padding"})},
      {"dynamic_conv_v2", convolution},
      {"dynamic_gather_v1", gather},
      {"dynamic_gather_v2", batched_gather},
      {"dynamic_iota_v1", {"iota_dimension"}},
      {"dynamic_slice_v1", {"slice_sizes"}},
      {"fft_v1", {"fft_length", "fft_type"}},
      {"func_v1", {"arg_attrs", "function_type", "res_attrs", "sym_name", "sym_visibility"}},
      {"gather_v1", joined(gather, {"slice_sizes"})},
      {"gather_v2", joined(batched_gather, {"slice_sizes"})},
      {"get_dimension_size_v1", {"dimension"}},
      {"get_tuple_element_v1", {"index"}},
      {"iota_v1", {"iota_dimension"}},
      {"map_v1", {"dimensions"}},
      {"pad_v1", {"edge_padding_high", "edge_padding_low", "interior_padding"}},
      {"reduce_precision_v1", {"exponent_bits", "mantissa_bits"}},
      {"reduce_v1", {"dimensions"}},
      {"reduce_window_v1",
       {"base_dilations", "padding", "window_dilations", "window_dimensions", "window_strides"}},
      {"reverse_v1", {"dimensions"}},
      {"rng_bit_generator_v1", {"rng_algorithm"}},
      {"scatter_v1", scatter},
      {"scatter_v2", joined(scatter, {"input_batching_dims", "scatter_indices_batching_dims"})},
      {"select_and_scatter_v1", {"padding", "window_dimensions", "window_strides"}},
      {"slice_v1", {"limit_indices", "start_indices", "strides"}},
      {"sort_v1", {"dimension", "is_stable"}},
      {"transpose_v1", {"permutation"}},
      {"triangular_solve_v1", {"left_side", "lower", "transpose_a", "unit_diagonal"}},
  };
  for (const char* name :
       {"cbrt_v2", "cosine_v2", "exponential_minus_one_v2", "exponential_v2", "log_plus_one_v2", "log_v2",
        "logistic_v2", "rsqrt_v2", "sine_v2", "sqrt_v2", "tan_v2", "tanh_v2"}) {
    table[name] = {"result_accuracy"};
  }
  for (auto& [name, properties] : table) std::ranges::sort(properties);
  return table;
}

}  // namespace

std::optional<VhloOp> describe_vhlo_op(std::string_view versioned_name) {
  static const std::map<std::string_view, Names> kProperties = list_properties();
  constexpr std::string_view kDialect = "vhlo.";
  if (!versioned_name.starts_with(kDialect)) return std::nullopt;
  const std::string_view versioned = versioned_name.substr(kDialect.size());
  const auto found = kProperties.find(versioned);
  if (found == kProperties.end() && !versioned.ends_with("_v1")) return std::nullopt;
  const std::string name(versioned.substr(0, versioned.rfind("_v")));
  return VhloOp{(name == "call" || name == "func" ? "func." : "stablehlo.") + name,
                found == kProperties.end() ? Names{} : found->second};
}

}  // namespace ferrule::import::stablehlo
