#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::import::stablehlo {

struct VhloOp {
  std::string name;                          ///< As in text: "stablehlo.gather".
  std::vector<std::string_view> properties;  ///< In the order in which bytecode stores them, without names.
};

/// For a versioned name such as "vhlo.gather_v2". Nothing if that version of the op is unknown.
std::optional<VhloOp> describe_vhlo_op(std::string_view versioned_name);

}  // namespace ferrule::import::stablehlo
