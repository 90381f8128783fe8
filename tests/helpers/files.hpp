#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>

#include "support/files.hpp"

namespace ferrule::testing {

/// A path inside the checkout.
std::filesystem::path source_path(const std::filesystem::path& relative);
/// A path inside the outside test material: FERRULE_SHARED, or else ../shared.
std::filesystem::path shared_path(const std::filesystem::path& relative = {});

std::string read_file(const std::filesystem::path& path);

/// The message of the Error that `action` throws; "no error" if it throws none.
std::string error_of(const std::function<void()>& action);

}  // namespace ferrule::testing

#define SKIP_WITHOUT_SHARED() \
  if (!std::filesystem::exists(::ferrule::testing::shared_path())) GTEST_SKIP() << "../shared is missing"
