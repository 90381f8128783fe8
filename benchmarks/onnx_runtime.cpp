// The C API of a release serves all later ones, so these headers can call the newest library, which is opened
// here.
#define ORT_API_MANUAL_INIT
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>

#include "runner.hpp"
#include "support/error.hpp"

namespace ferrule::benchmark {
namespace {

struct Arrays {
  std::vector<Ort::AllocatedStringPtr> owned_names;
  std::vector<const char*> names;
  std::vector<Ort::Value> values;

  void add(Ort::AllocatedStringPtr name, const Ort::TypeInfo& type, Tensor& tensor) {
    names.push_back(owned_names.emplace_back(std::move(name)).get());
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    values.push_back(Ort::Value::CreateTensor(memory, tensor.mutable_data(), tensor.byte_count(),
                                              tensor.dims().data(), tensor.dims().size(),
                                              type.GetTensorTypeAndShapeInfo().GetElementType()));
  }
};

struct Session {
  Ort::Session session;
  Ort::RunOptions options;
  Arrays inputs;
  Arrays outputs;
};

ElementType element_type(ONNXTensorElementDataType type, std::string_view output) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return ElementType::F32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: return ElementType::F64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return ElementType::I64;
    default: fail("the output '{}' is not f32, f64 or i64", output);
  }
}

}  // namespace

std::string open_onnx_runtime(const std::filesystem::path& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  if (handle == nullptr) fail("{}", dlerror());  // NOLINT(concurrency-mt-unsafe): there is one thread.
  const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(handle, "OrtGetApiBase"))();
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  return base->GetVersionString();
}

Runner onnx_runtime_runner(const std::filesystem::path& model, std::vector<Tensor>& inputs,
                           std::vector<NamedTensor>& outputs) {
  static const Ort::Env kEnvironment(ORT_LOGGING_LEVEL_ERROR, "benchmark");
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  const auto state = std::make_shared<Session>(Session{Ort::Session(kEnvironment, model.c_str(), options)});
  Ort::Session& session = state->session;
  const Ort::AllocatorWithDefaultOptions allocator;
  for (size_t i = 0; i < inputs.size(); ++i) {
    state->inputs.add(session.GetInputNameAllocated(i, allocator), session.GetInputTypeInfo(i), inputs[i]);
  }
  // A first run, which allocates, tells each output's shape.
  outputs.reserve(session.GetOutputCount());
  for (size_t i = 0; i < session.GetOutputCount(); ++i) {
    Ort::AllocatedStringPtr name = session.GetOutputNameAllocated(i, allocator);
    const char* text = name.get();
    const Arrays& in = state->inputs;
    const auto first =
        session.Run(state->options, in.names.data(), in.values.data(), in.values.size(), &text, 1);
    const auto info = first[0].GetTensorTypeAndShapeInfo();
    const ElementType type = element_type(info.GetElementType(), text);
    Tensor& array = outputs.emplace_back(NamedTensor{text, Tensor(type, info.GetShape())}).value;
    state->outputs.add(std::move(name), session.GetOutputTypeInfo(i), array);
  }
  return [state] {
    auto& [session, options, in, out] = *state;
    session.Run(options, in.names.data(), in.values.data(), in.values.size(), out.names.data(),
                out.values.data(), out.values.size());
  };
}

}  // namespace ferrule::benchmark
