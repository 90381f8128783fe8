#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "serve/json.hpp"
#include "serve/signature.hpp"

namespace ferrule::serve {

struct NamedSignature {
  std::string name;
  const Signature* signature;
};

/// One loaded package. It never changes, and no later change to its folder affects it.
class Version {
 public:
  /// Fails unless the package is whole and runs on this CPU and, if it needs one, its GPU.
  /// Errors name the folder.
  Version(int64_t number, const std::filesystem::path& folder);
  Version(const Version&) = delete;

  int64_t number() const { return number_; }
  /// The names that clients are told: those of the functions, the default first, and a SavedModel's own.
  const std::vector<NamedSignature>& signatures() const { return names_; }
  /// `main` is also called "serving_default", or nothing.
  const Signature& signature(std::string_view name) const;

  /// Each call begins with the initial state.
  std::vector<Result> call(const Signature& signature, const std::vector<Argument>& arguments,
                           int64_t most_bytes, const volatile int32_t* cancel) const;

 private:
  Version(int64_t number, const std::filesystem::path& folder, Json manifest);

  const Signature* function_called(std::string_view name) const;
  void name_signatures(Json manifest);
  State initial_state() const;
  void check_cpu() const;

  int64_t number_;
  Model model_;
  std::vector<Signature> signatures_;
  std::vector<NamedSignature> names_;
  bool has_own_names_ = false;
};

constexpr std::string_view kDefaultSignature = "serving_default";

}  // namespace ferrule::serve
