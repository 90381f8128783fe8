// The C names of a program's functions, globals and data, and which of them its text refers to.
#pragma once

#include <map>
#include <set>
#include <utility>

#include "backend/c/helpers.hpp"
#include "backend/c/runtime_text.hpp"

namespace ferrule::backend::c {

class Symbols {
 public:
  enum class Form : uint8_t {
    Files,
    Header,  ///< It stands in a user's file, perhaps for a GPU, so all that it declares has a prefix.
    OpenCl,
  };

  Symbols(const loop::Program& program, Form form, bool always_fuses);

  const loop::Program& program() const { return program_; }
  Helpers& helpers() { return helpers_; }
  bool is_for_devices() const { return form_ == Form::Header; }
  bool is_opencl() const { return form_ == Form::OpenCl; }
  /// That of all names which are not exported.
  const std::string& prefix() const { return prefix_; }

  const std::string& function_name(int64_t number) const { return functions_[number].first; }
  const FunctionType& function_type(int64_t number) const { return functions_[number].second; }
  const std::string& data_name(int64_t offset) const { return data_.at(offset); }
  std::string global_name(int64_t number) const;
  std::string runtime_name(const std::string& symbol) const;
  /// The declaration of so much stack.
  std::string stack(const std::string& name, int64_t bytes) const;

  // These note a reference.

  std::string address(loop::Address address);
  std::string runtime(const std::string& symbol);

  /// What has been referred to since the last call.
  std::set<loop::Address> take_references() { return std::exchange(references_, {}); }
  const std::set<std::string>& runtime_symbols() const { return runtime_symbols_; }

 private:
  const loop::Program& program_;
  Form form_;
  std::string prefix_;
  Helpers helpers_;
  std::vector<std::pair<std::string, FunctionType>> functions_;
  std::map<int64_t, std::string> data_;
  std::set<loop::Address> references_;
  std::set<std::string> runtime_symbols_;
};

}  // namespace ferrule::backend::c
