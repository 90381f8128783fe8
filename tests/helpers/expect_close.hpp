#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <vector>

#include "support/tensor.hpp"

namespace ferrule::testing {

/// Types, shapes and integers must be equal, and so must NaNs and infinities. Other floats may differ by
/// `tolerance * (1 + |want|)`; the default suits the element type and a short chain of roundings.
::testing::AssertionResult are_close(const std::vector<Tensor>& got, const std::vector<Tensor>& want,
                                     std::optional<double> tolerance = std::nullopt);

inline void expect_close(const std::vector<Tensor>& got, const std::vector<Tensor>& want,
                         std::optional<double> tolerance = std::nullopt) {
  EXPECT_TRUE(are_close(got, want, tolerance));
}

}  // namespace ferrule::testing
