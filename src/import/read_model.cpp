// Tells a file's format by its content, and says what a file is when it is no model.
#include <array>

#include "import/hlo/hlo.hpp"
#include "import/import.hpp"
#include "import/jax/jax.hpp"
#include "import/onnx/onnx.hpp"
#include "import/saved_model/saved_model.hpp"
#include "import/stablehlo/stablehlo.hpp"
#include "import/torch/torch.hpp"
#include "support/error.hpp"
#include "support/mapped_file.hpp"
#include "support/npy.hpp"
#include "support/zip.hpp"

namespace ferrule::import {
namespace {

struct Format {
  std::string_view name;
  bool (*recognises)(std::string_view bytes);
  Model (*read)(const MappedFile& file, const Options& options);
};

template <Model (*Read)(std::string_view, const Options&)>
Model from_bytes(const MappedFile& file, const Options& options) {
  return Read(file.bytes(), options);
}

/// The first format that recognises a file reads it, so those with the surest signs come first.
const std::vector<Format>& formats() {
  static const std::vector<Format> kFormats{
      {"PyTorch .pt2", torch::recognises, torch::read},
      {"StableHLO text", stablehlo::looks_like_text, from_bytes<stablehlo::read_text>},
      {"StableHLO bytecode", stablehlo::looks_like_bytecode, from_bytes<stablehlo::read_bytecode>},
      {"HLO text", hlo::looks_like_text, from_bytes<hlo::read_text>},
      {"HloModuleProto", hlo::looks_like_proto, from_bytes<hlo::read_proto>},
      {"JAX export", jax::looks_like_export, from_bytes<jax::read_export>},
      {"ONNX", onnx::recognises, onnx::read},
  };
  return kFormats;
}

constexpr std::string_view kPickleAdvice =
    "which is never loaded, because that would run its code; export the model with torch.export, or with "
    "torch.onnx.export to an ONNX file";

constexpr std::string_view kKerasAdvice =
    "which holds layers and weights but no program; load it in Keras with the JAX backend, and give the "
    "folder "
    "that model.export(\"saved\") writes";

struct ForeignFile {
  std::string_view prefix;
  std::string_view advice;
};

constexpr std::string_view kWebPage = "this is a web page, not a model; download the raw file instead";
constexpr std::string_view kCompressed = "this is a compressed file; unpack it first";
constexpr std::array<ForeignFile, 11> kForeignFiles{{
    {"version https://git-lfs", "this is a Git LFS pointer, not the model; fetch it with `git lfs pull`"},
    {"/annex/objects/", "this is a git-annex pointer, not the model; fetch it with `git annex get`"},
    {"<!DOCTYPE", kWebPage},
    {"<!doctype", kWebPage},
    {"<html", kWebPage},
    {"\x1f\x8b", kCompressed},
    {"\x28\xb5\x2f\xfd", kCompressed},
    {"\xfd\x37zXZ", kCompressed},
    {"\x89HDF", "this is an HDF5 file, such as Keras writes; export the model to ONNX"},
    {"GGUF", "this is a GGUF file, which holds weights but no program; export the model to ONNX"},
    {"\177ELF", "this is a native program or library; give a model file, or the folder of a package"},
}};

void refuse_archive(std::string_view bytes) {
  const ZipReader archive(bytes);
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(archive.names(), [&](const auto& name) { return name.ends_with(ending); });
  };
  if (has("serialized_exported_program.json"))
    fail("this .pt2 archive is too old; export the model with PyTorch 2.9 or later");
  if (has("/constants.pkl")) fail("this is a TorchScript archive, {}", kPickleAdvice);
  if (has("/data.pkl")) fail("this is a pickled PyTorch checkpoint, {}", kPickleAdvice);
  if (has("model.weights.h5") || has("model.weights.npz")) fail("this is a .keras file, {}", kKerasAdvice);
  if (has(".npy")) fail("this .npz file holds arrays but no program; give the exported model");
  fail("this ZIP archive is not a model; if it holds one, unpack it first");
}

/// Fails if the file is of a kind that is often mistaken for a model.
void refuse_known_foreign_file(std::string_view bytes) {
  const std::string_view text = bytes.substr(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size()));
  for (const auto& [prefix, advice] : kForeignFiles) {
    if (text.starts_with(prefix)) fail("{}", advice);
  }
  if (looks_like_zip(bytes)) refuse_archive(bytes);
  if (looks_like_npy(bytes)) fail("this .npy file holds an array but no program; give the exported model");
  if (bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5) {
    fail("this is a Python pickle, {}", kPickleAdvice);
  }
  if (bytes.size() > 10 && bytes.substr(4, 6) == std::string_view("\0\0\0\0{\"", 6)) {
    fail("this safetensors file holds weights but no program; give the exported model");
  }
}

Model read_file(const MappedFile& file, const Options& options) {
  if (file.bytes().empty()) fail("the file is empty; export or download the model again");
  // It is a FlatBuffer, as a JAX export is.
  if (file.bytes().substr(std::min<size_t>(file.bytes().size(), 4)).starts_with("TFL3")) {
    fail(
        "this is a TensorFlow Lite (LiteRT) file; convert it with `python -m tf2onnx.convert --tflite "
        "MODEL.tflite --output model.onnx`");
  }
  std::vector<std::string_view> names;
  for (const Format& format : formats()) {
    if (format.recognises(file.bytes())) return format.read(file, options);
    names.push_back(format.name);
  }
  refuse_known_foreign_file(file.bytes());
  fail("this is not a model in a supported format ({}), or it is truncated; export the model to one of them",
       fmt::join(names, ", "));
}

}  // namespace

Model read_model(const std::filesystem::path& path, const Options& options) {
  try {
    if (saved_model::recognises(path)) return saved_model::read(path, options);
    return read_file(MappedFile(path), options);
  } catch (Error& error) {
    add_place(error, path.string());
    throw;
  }
}

}  // namespace ferrule::import
