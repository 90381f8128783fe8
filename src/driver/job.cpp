#include "driver/job.hpp"

#include "support/error.hpp"

namespace ferrule::driver {

void Job::announce(std::string_view pass) const {
  if (on_stage) on_stage(pass);
}

void Job::note(const std::string& text) const {
  if (on_note) on_note(text);
}

void add_constant(CompileOptions& options, const NamedTensor& constant) {
  Array array(static_cast<ferrule_type>(constant.value.type()), constant.value.dims());
  std::copy_n(constant.value.data(), constant.value.byte_count(), static_cast<std::byte*>(array.data()));
  if (!options.constants.emplace(constant.name, std::move(array)).second)
    fail("an input is given a constant twice; give each one once");
}

void check_names_differ(const std::vector<ir::Function>& functions) {
  std::set<std::string> names;
  for (const ir::Function& function : functions) {
    if (!names.insert(function.name).second)
      fail("two functions would be called '{}'; give the signature another name", function.name);
  }
}

void blaming_model(const Job& job, const std::function<void()>& action) {
  try {
    action();
  } catch (Error& error) {
    if (!job.model.empty()) add_place(error, job.model.string());
    throw;
  }
}

}  // namespace ferrule::driver
