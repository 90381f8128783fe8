// The exported functions and descriptors of ferrule/abi.h. The structures here follow that header field by
// field.
#include "backend/llvm/symbol_writer.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::backend {
namespace {

using llvm::Constant;
using llvm::Value;

class Interface : SymbolWriter {
 public:
  Interface(const Unit& unit, const loop::Program& program, std::string name)
      : SymbolWriter(unit), program_(program), name_(std::move(name)), key_(global(b_.getInt64(0))) {}

  std::vector<llvm::Function*> add(const std::string& target_name) {
    const Constants functions =
        map_each(program_.entries, [&](const loop::Entry& entry) { return add_entry(entry); });
    Constant* library = global(sized_struct({b_.getInt32(FERRULE_ABI_VERSION), count(functions),
                                             array(pointer_, functions), text(name_), text(target_name)}));
    begin(name_ + "_library", pointer_, {}, true);
    b_.CreateRet(library);
    if (!program_.residents.empty()) {
      llvm::Function* prepare =
          program_.preparation ? add_call(*program_.preparation, name_ + "_.prepare").call : nullptr;
      add_residents(unit_, program_, name_, key_, prepare);
    }
    return std::move(typed_);
  }

 private:
  /// Wraps `call`, so that the outputs which carry findings go to the context and the status.
  llvm::Function* add_reporting_call(const std::string& prefix, const ir::Signature& seen,
                                     llvm::Function* call) {
    const ir::Findings& findings = seen.findings;
    llvm::Function* wrapper = begin(prefix + ".report", b_.getInt32Ty(), std::vector(4, pointer_), false);
    Value* slots =
        b_.CreateAlloca(llvm::ArrayType::get(pointer_, seen.outputs.size() + findings.extents.size() + 1));
    const Constants messages =
        map_each(findings.constraints, [&](const std::string& message) { return text(message); });
    return_runtime_call(
        "ferrule_call_and_report",
        joined<Value*>({call, count(seen.outputs), count(findings.extents), array(pointer_, messages), slots},
                       arguments_of(wrapper)));
    return wrapper;
  }

  /// The functions of a ferrule_function_info.
  struct Call {
    llvm::Function* call;
    llvm::Function* workspace;
    llvm::Function* dims;
    llvm::Function* solve;
    Constant* info;
  };

  Constant* describe_function(const ir::Signature& form, const Call& parts) {
    const Constants size_names =
        map_each(form.sizes, [&](const ir::Size& size) { return text(size.name()); });
    return global(sized_struct({text(form.name), array(pointer_, size_names), describe(form.inputs),
                                describe(form.outputs, form.findings), count(form.sizes), count(form.inputs),
                                count(form.outputs), parts.call, parts.workspace, parts.dims, parts.solve}));
  }

  /// See `struct residents` in runtime/entry.c.
  Constant* describe_residents(const loop::Entry& entry) {
    const bool prepares = program_.preparation && &entry == &*program_.preparation;
    const std::vector<NamedTensor>& state = prepares ? program_.residents.weights : program_.residents.state;
    return record({key_, b_.getInt64(state.empty() ? 0 : ir::block_offsets(state).back()),
                   b_.getInt32(program_.preparation.has_value()), b_.getInt32(entry.uses_state)});
  }

  Call add_call(const loop::Entry& entry, const std::string& prefix) {
    const ir::Signature& signature = entry.signature;
    llvm::Function* body = translate_body(unit_, entry, prefix + ".body");
    llvm::Function* measure = translate_function(unit_, entry.measure, prefix + ".measure", Cpu::Oldest);
    measure->addFnAttr(llvm::Attribute::AlwaysInline);
    llvm::Function* call = begin(prefix + ".call", b_.getInt32Ty(), std::vector(4, pointer_), false);
    llvm::Function* workspace = begin(prefix + ".workspace", index_, {pointer_}, false);
    llvm::Function* dims = translate_function(unit_, entry.dims_from_sizes, prefix + ".dims", Cpu::Oldest);
    llvm::Function* solve = translate_function(unit_, entry.sizes_from_dims, prefix + ".sizes", Cpu::Oldest);
    Constant* info = describe_function(signature, {call, workspace, dims, solve});

    const size_t arrays = signature.inputs.size() + signature.outputs.size();
    const auto byte_counts = [&] { return b_.CreateAlloca(llvm::ArrayType::get(index_, 4 * arrays + 1)); };
    b_.SetInsertPoint(&workspace->getEntryBlock());
    return_runtime_call("ferrule_workspace_bytes", {info, measure, byte_counts(), workspace->getArg(0)});
    b_.SetInsertPoint(&call->getEntryBlock());
    return_runtime_call("ferrule_call",
                        joined<Value*>({info, measure, byte_counts(), body, b_.getInt32(unit_.target.level),
                                        describe_residents(entry)},
                                       arguments_of(call)));
    return {call, workspace, dims, solve, info};
  }

  Constant* add_entry(const loop::Entry& entry) {
    const ir::Signature& signature = entry.signature;
    const std::string prefix = name_ + "_" + signature.name;
    auto [call, workspace, dims, solve, info] = add_call(entry, prefix);
    const size_t sizes = signature.sizes.size();
    const ir::Signature seen = public_part(signature);
    if (signature.findings.output_count() > 0) {
      call = add_reporting_call(prefix, seen, call);
      info = describe_function(seen, {call, workspace, dims, solve});
    }
    const Values given_sizes =
        arguments_of(begin(prefix + "_workspace_bytes", index_, std::vector(sizes, index_), true));
    b_.CreateRet(b_.CreateCall(workspace, {pack(given_sizes)}));
    const auto types = joined(joined({pointer_}, std::vector(sizes, index_)),
                              std::vector(seen.inputs.size() + seen.outputs.size(), pointer_));
    const Values given = arguments_of(typed_.emplace_back(begin(prefix, b_.getInt32Ty(), types, true)));
    const size_t first_output = 1 + sizes + signature.inputs.size();
    b_.CreateRet(b_.CreateCall(
        call, {given[0], pack(subrange(given, 1, 1 + sizes)), pack(subrange(given, 1 + sizes, first_output)),
               pack(subrange(given, first_output))}));
    return info;
  }

  const loop::Program& program_;
  std::string name_;
  llvm::GlobalVariable* key_;
  std::vector<llvm::Function*> typed_;
};

}  // namespace

std::vector<llvm::Function*> add_interface(const Unit& unit, const loop::Program& program,
                                           const std::string& name, const std::string& target_name) {
  return Interface(unit, program, name).add(target_name);
}

}  // namespace ferrule::backend
