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

}  // namespace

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
    if (info.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT)
      fail("the output '{}' is not f32", text);
    Tensor& array = outputs.emplace_back(NamedTensor{text, Tensor(ElementType::F32, info.GetShape())}).value;
    state->outputs.add(std::move(name), session.GetOutputTypeInfo(i), array);
  }
  return [state] {
    auto& [session, options, in, out] = *state;
    session.Run(options, in.names.data(), in.values.data(), in.values.size(), out.names.data(),
                out.values.data(), out.values.size());
  };
}

std::string onnx_runtime_version() { return Ort::GetVersionString(); }

}  // namespace ferrule::benchmark
