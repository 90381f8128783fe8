// The module itself: errors, compiling, and the files of packages.
#include <dlfcn.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>

#include "binding.hpp"
#include "driver/job.hpp"
#include "ferrule/compiler.hpp"
#include "import/torch/torch.hpp"
#include "interrupts.hpp"
#include "package/package.hpp"
#include "package/source_text.hpp"
#include "package/stored.hpp"
#include "support/error.hpp"
#include "support/mapped_file.hpp"
#include "support/npy.hpp"

namespace ferrule::python {
namespace {

using Path = std::filesystem::path;

/// Returns the notes.
nb::list compile_into(const Path& folder, const Path& model, const std::optional<Path>& constants,
                      CompileOptions options) {
  struct Compiled {
    std::vector<std::string> notes;
    std::optional<Package> package;
  };
  const auto compiled = std::make_shared<Compiled>();
  options.on_note = [compiled](const std::string& note) { compiled->notes.push_back(note); };
  for (const NamedTensor& constant : constants ? read_npz(*constants) : std::vector<NamedTensor>{})
    driver::add_constant(options, constant);
  run_interruptibly([=, options = std::move(options)](const std::function<bool()>& is_abandoned) mutable {
    options.on_stage = [&](std::string_view) {
      if (is_abandoned()) throw std::runtime_error("interrupted");
    };
    compiled->package = compile(model, options);
  });
  {
    const nb::gil_scoped_release unlocked;
    compiled->package->save(folder);
  }
  nb::list texts;
  for (const std::string& note : compiled->notes) texts.append(to_text(note));
  return texts;
}

/// The bytes outlast the file's name, and hold no descriptor.
nb::ndarray<nb::numpy, const uint8_t> map_file(const Path& path) {
  try {
    const MappedFile file(path);
    return {reinterpret_cast<const uint8_t*>(file.bytes().data()), {file.bytes().size()}, keep_alive(file)};
  } catch (Error& error) {
    add_place(error, path.string());
    throw;
  }
}

Path compiler_file() {
  Dl_info info{};
  FERRULE_CHECK(::dladdr(reinterpret_cast<const void*>(&package::read_manifest), &info) != 0);
  return info.dli_fname;
}

void bind_errors(nb::module_& module) {
  const nb::exception<InternalError> internal(module, "InternalError", PyExc_RuntimeError);
  const nb::exception<Error> error(module, "Error", PyExc_ValueError);
  // Asked first. A message may quote bytes that are no UTF-8.
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& cause) {
          PyErr_SetObject(static_cast<PyObject*>(type), to_text(cause.what()).ptr());
        }
      },
      error.ptr());
}

void bind_options(nb::module_& module) {
  nb::class_<CompileOptions>(module, "Options")
      .def(nb::init<>())
      .def_rw("name", &CompileOptions::name)
      .def_rw("target", &CompileOptions::target)
      .def_rw("device", &CompileOptions::device)
      .def_rw("dims", &CompileOptions::dims)
      .def_rw("params", &CompileOptions::params)
      .def_rw("derive", &CompileOptions::derive)
      .def_rw("wrt", &CompileOptions::wrt)
      .def_rw("batch", &CompileOptions::batch)
      .def_rw("precision", &CompileOptions::precision)
      .def_rw("io", &CompileOptions::io)
      .def_rw("weights", &CompileOptions::weights)
      .def_rw("signatures", &CompileOptions::signatures)
      .def_rw("state", &CompileOptions::state)
      .def_rw("initial_state", &CompileOptions::initial_state)
      .def_rw("reproducible", &CompileOptions::reproducible)
      .def_rw("max_iterations", &CompileOptions::max_iterations)
      .def_rw("outputs", &CompileOptions::outputs)
      .def_rw("max_extent", &CompileOptions::max_extent)
      .def_rw("threads", &CompileOptions::threads);
}

}  // namespace
}  // namespace ferrule::python

NB_MODULE(_core, module) {
  using namespace ferrule::python;
  // JAX's caches keep the functions that it has traced past the interpreter's end, and so their globals.
  nanobind::set_leak_warnings(false);
  module.attr("version") = FERRULE_VERSION;
  bind_errors(module);
  bind_options(module);
  bind_device_array(module);
  bind_library(module);
  bind_program(module);
  bind_trees(module);
  bind_leaves(module);
  bind_xla_calls(module);
  bind_tensor_function(module);
  module.def("compile_into", compile_into, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("compiler_file", compiler_file);
  module.def("has_torch_operator", ferrule::import::torch::has_operator);
  module.def("map_file", map_file);
  module.def("share_as_bfloat16", share_as_bfloat16);
  module.def("to_package_name",
             [](const Path& text) { return ferrule::package::to_package_name(text.native()); });
  module.def("read_manifest", ferrule::package::read_manifest);
  module.def("check_destination", ferrule::package::check_destination);
  module.def("replace_folder", ferrule::package::replace_folder);
}
