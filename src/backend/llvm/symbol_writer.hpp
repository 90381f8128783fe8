// The pieces from which the exported functions and their descriptors are put together.
#pragma once

#include "backend/llvm/unit.hpp"
#include "support/utility.hpp"

namespace ferrule::backend {

class SymbolWriter {
 protected:
  using Constants = std::vector<llvm::Constant*>;
  using Values = std::vector<llvm::Value*>;

  explicit SymbolWriter(const Unit& unit)
      : unit_(unit), b_(unit.module.getContext()), pointer_(b_.getPtrTy()), index_(b_.getInt64Ty()) {}

  template <class Items>
  llvm::Constant* count(const Items& items) {
    return b_.getInt32(items.size());
  }

  llvm::GlobalVariable* global(llvm::Constant* value) {
    return new llvm::GlobalVariable(unit_.module, value->getType(), true, llvm::GlobalValue::PrivateLinkage,
                                    value);
  }

  llvm::Constant* text(const std::string& characters) {
    return global(llvm::ConstantDataArray::getString(b_.getContext(), characters));
  }

  llvm::GlobalVariable* array(llvm::Type* element, const Constants& items) {
    return global(llvm::ConstantArray::get(llvm::ArrayType::get(element, items.size()), items));
  }

  llvm::Constant* record(const Constants& fields) { return global(llvm::ConstantStruct::getAnon(fields)); }

  /// A structure that begins with its own size.
  llvm::Constant* sized_struct(const Constants& fields) {
    const llvm::DataLayout& layout = unit_.module.getDataLayout();
    llvm::Type* size_type = layout.getIntPtrType(b_.getContext());
    Constants all = joined({llvm::Constant::getNullValue(size_type)}, fields);
    all[0] = llvm::ConstantInt::get(size_type,
                                    layout.getTypeAllocSize(llvm::ConstantStruct::getTypeForElements(all)));
    return llvm::ConstantStruct::getAnon(all);
  }

  llvm::GlobalVariable* describe(const std::vector<ir::Port>& ports, const ir::Findings& findings = {}) {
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
  llvm::Value* pack(const Values& items) {
    llvm::Value* slots = b_.CreateAlloca(llvm::ArrayType::get(index_, items.size()));
    for (int i = 0; i < items.size(); ++i)
      b_.CreateStore(items[i], b_.CreateConstGEP1_64(items[i]->getType(), slots, i));
    return slots;
  }

  void return_runtime_call(const std::string& symbol, const Values& arguments) {
    const auto types = map_each(arguments, [](llvm::Value* argument) { return argument->getType(); });
    auto* type = llvm::FunctionType::get(b_.getCurrentFunctionReturnType(), types, false);
    llvm::Value* result = b_.CreateCall(unit_.module.getOrInsertFunction(symbol, type), arguments);
    b_.CreateRet(type->getReturnType()->isVoidTy() ? nullptr : result);
  }

  const Unit& unit_;
  llvm::IRBuilder<> b_;
  llvm::Type* pointer_;
  llvm::Type* index_;
};

/// Adds everything that ferrule/resident.h describes, and then makes `key` a hash of the whole library.
/// `prepare` is the call of the program's preparation, if it has one.
void add_residents(const Unit& unit, const loop::Program& program, const std::string& name,
                   llvm::GlobalVariable* key, llvm::Function* prepare);

}  // namespace ferrule::backend
