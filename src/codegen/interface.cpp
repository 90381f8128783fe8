// The exported functions and descriptors of ferrule/abi.h. The structures here follow that header field by
// field.
#include "codegen/unit.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::codegen {
namespace {

using llvm::Constant;
using llvm::Value;
using Constants = std::vector<Constant*>;
using Values = std::vector<Value*>;

class Interface {
 public:
  Interface(const Unit& unit, std::string name)
      : unit_(unit),
        name_(std::move(name)),
        b_(unit.module.getContext()),
        pointer_(b_.getPtrTy()),
        index_(b_.getInt64Ty()) {}

  std::vector<llvm::Function*> add(const loop::Program& program, const std::string& target_name) {
    const Constants functions =
        map_each(program.entries, [&](const loop::Entry& entry) { return add_entry(entry); });
    Constant* library = global(sized_struct({b_.getInt32(FERRULE_ABI_VERSION), count(functions),
                                             array(pointer_, functions), text(name_), text(target_name)}));
    begin(name_ + "_library", pointer_, {}, true);
    b_.CreateRet(library);
    return std::move(typed_);
  }

 private:
  template <class Items>
  Constant* count(const Items& items) {
    return b_.getInt32(items.size());
  }

  llvm::GlobalVariable* global(Constant* value) {
    return new llvm::GlobalVariable(unit_.module, value->getType(), true, llvm::GlobalValue::PrivateLinkage,
                                    value);
  }

  Constant* text(const std::string& characters) {
    return global(llvm::ConstantDataArray::getString(b_.getContext(), characters));
  }

  Constant* array(llvm::Type* element, const Constants& items) {
    return global(llvm::ConstantArray::get(llvm::ArrayType::get(element, items.size()), items));
  }

  /// A structure that begins with its own size.
  Constant* sized_struct(const Constants& fields) {
    const llvm::DataLayout& layout = unit_.module.getDataLayout();
    llvm::Type* size_type = layout.getIntPtrType(b_.getContext());
    Constants all = joined({Constant::getNullValue(size_type)}, fields);
    all[0] = llvm::ConstantInt::get(size_type,
                                    layout.getTypeAllocSize(llvm::ConstantStruct::getTypeForElements(all)));
    return llvm::ConstantStruct::getAnon(all);
  }

  Constant* describe(const std::vector<ir::Port>& ports, const ir::Findings& findings = {}) {
    Constants described;
    for (const auto& [name, type] : ports) {
      Constants extents;
      Constants texts;
      for (int axis = 0; axis < type.rank(); ++axis) {
        const ir::Size& size = type.shape[axis];
        const bool is_found =
            contains(findings.extents, ir::Findings::Extent{static_cast<int>(described.size()), axis});
        const int64_t fixed = size.is_constant() ? size.constant() : -1;
        extents.push_back(b_.getInt64(is_found ? FERRULE_EXTENT_FROM_DATA : fixed));
        texts.push_back(text((is_found ? "<=" : "") + to_string(size)));
      }
      described.push_back(
          global(sized_struct({text(name), b_.getInt32(static_cast<int>(type.element)), count(extents),
                               array(index_, extents), array(pointer_, texts)})));
    }
    return array(pointer_, described);
  }

  llvm::Function* begin(const std::string& symbol, llvm::Type* result,
                        const std::vector<llvm::Type*>& arguments, bool exported) {
    llvm::Function* function = define_function(unit_, symbol, result, arguments, Cpu::Oldest);
    if (exported) function->setLinkage(llvm::GlobalValue::ExternalLinkage);
    b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "", function));
    return function;
  }

  static Values arguments_of(llvm::Function* function) {
    Values arguments;
    for (llvm::Argument& argument : function->args()) arguments.push_back(&argument);
    return arguments;
  }

  /// All pointers, or all sizes.
  Value* pack(const Values& items) {
    Value* slots = b_.CreateAlloca(llvm::ArrayType::get(index_, items.size()));
    for (int i = 0; i < items.size(); ++i)
      b_.CreateStore(items[i], b_.CreateConstGEP1_64(items[i]->getType(), slots, i));
    return slots;
  }

  void return_runtime_call(const std::string& symbol, const Values& arguments) {
    const auto types = map_each(arguments, [](Value* argument) { return argument->getType(); });
    auto* type = llvm::FunctionType::get(b_.getCurrentFunctionReturnType(), types, false);
    b_.CreateRet(b_.CreateCall(unit_.module.getOrInsertFunction(symbol, type), arguments));
  }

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

  Constant* add_entry(const loop::Entry& entry) {
    const ir::Signature& signature = entry.signature;
    const std::string prefix = name_ + "_" + signature.name;
    llvm::Function* body = translate_body(unit_, entry, prefix + ".body");
    llvm::Function* measure = translate_function(unit_, entry.measure, prefix + ".measure", Cpu::Oldest);
    measure->addFnAttr(llvm::Attribute::AlwaysInline);
    llvm::Function* call = begin(prefix + ".call", b_.getInt32Ty(), std::vector(4, pointer_), false);
    llvm::Function* workspace = begin(prefix + ".workspace", index_, {pointer_}, false);
    const Constants size_names =
        map_each(signature.sizes, [&](const ir::Size& size) { return text(size.name()); });
    llvm::Function* dims = translate_function(unit_, entry.dims_from_sizes, prefix + ".dims", Cpu::Oldest);
    llvm::Function* solve = translate_function(unit_, entry.sizes_from_dims, prefix + ".sizes", Cpu::Oldest);
    const auto describe_function = [&](const ir::Signature& form, llvm::Function* entry_point) {
      return global(
          sized_struct({text(form.name), array(pointer_, size_names), describe(form.inputs),
                        describe(form.outputs, form.findings), count(form.sizes), count(form.inputs),
                        count(form.outputs), entry_point, workspace, dims, solve}));
    };
    Constant* info = describe_function(signature, call);

    const size_t sizes = signature.sizes.size();
    const size_t arrays = signature.inputs.size() + signature.outputs.size();
    const auto byte_counts = [&] { return b_.CreateAlloca(llvm::ArrayType::get(index_, 4 * arrays + 1)); };
    b_.SetInsertPoint(&workspace->getEntryBlock());
    return_runtime_call("ferrule_workspace_bytes", {info, measure, byte_counts(), workspace->getArg(0)});
    b_.SetInsertPoint(&call->getEntryBlock());
    return_runtime_call("ferrule_call",
                        joined<Value*>({info, measure, byte_counts(), body, b_.getInt32(unit_.target.level)},
                                       arguments_of(call)));

    const ir::Signature seen = public_part(signature);
    if (signature.findings.output_count() > 0) {
      call = add_reporting_call(prefix, seen, call);
      info = describe_function(seen, call);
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

  const Unit& unit_;
  std::string name_;
  llvm::IRBuilder<> b_;
  llvm::Type* pointer_;
  llvm::Type* index_;
  std::vector<llvm::Function*> typed_;
};

}  // namespace

std::vector<llvm::Function*> add_interface(const Unit& unit, const loop::Program& program,
                                           const std::string& name, const std::string& target_name) {
  return Interface(unit, name).add(program, target_name);
}

}  // namespace ferrule::codegen
