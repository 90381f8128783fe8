#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "serve/json.hpp"
#include "serve/signature.hpp"

namespace ferrule::serve {

/// One loaded package. It never changes, and no later change to its folder affects it.
class Version {
 public:
  /// Fails unless the package is whole and runs on this CPU and, if it needs one, its GPU.
  /// Errors name the folder.
  Version(int64_t number, const std::filesystem::path& folder);

  int64_t number() const { return number_; }
  const std::vector<Signature>& signatures() const { return signatures_; }
  /// `main` is also called "serving_default", or nothing.
  const Signature& signature(std::string_view name) const;

  /// Each call begins with the initial state.
  std::vector<Result> call(const Signature& signature, const std::vector<Argument>& arguments,
                           int64_t most_bytes, const volatile int32_t* cancel) const;

 private:
  Version(int64_t number, const std::filesystem::path& folder, Json manifest);

  State initial_state() const;
  void check_cpu() const;

  int64_t number_;
  Model model_;
  std::vector<Signature> signatures_;
};

constexpr std::string_view kDefaultSignature = "serving_default";

}  // namespace ferrule::serve
