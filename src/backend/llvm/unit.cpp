#include "backend/llvm/unit.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "backend/llvm/instructions.hpp"
#include "backend/llvm/machine.hpp"
#include "backend/object/data_section.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::backend {
namespace {

using llvm::Constant;
using llvm::GlobalValue;
using loop::Linkage;

constexpr int kDefaultPriority = 65535;
/// A name may come from a model, and be of any length.
constexpr size_t kLongestName = 64;
/// A caller built with -fsanitize=function reads the bytes before any function that it calls through a
/// pointer. The page before a shared library's code may not be mapped.
constexpr const char* kMarginBeforeCode = ".pushsection .text\n.zero 64\n.popsection";

bool is_named_outside(const loop::Function& function) {
  return function.linkage == Linkage::Exported || function.linkage == Linkage::Start ||
         function.linkage == Linkage::Kernel;
}

}  // namespace

Unit::Unit(llvm::Module& module, const loop::Program& program, const target::Target& target,
           const Partition& partition, int share)
    : module_(module),
      program_(program),
      tiers_(target.tiers()),
      partition_(partition),
      share_(share),
      prefix_(program.name == "llvm" ? "llvm_." : program.name + "."),  // LLVM keeps `llvm.*` for itself.
      data_(new llvm::GlobalVariable(
          module, llvm::ArrayType::get(llvm::Type::getInt8Ty(module.getContext()), program.data.bytes), true,
          GlobalValue::ExternalLinkage, nullptr, prefix_ + "data")) {
  data_->setAlignment(llvm::Align(loop::kAlignment));
  data_->setDSOLocal(true);
}

void Unit::translate() {
  std::vector<int> own;
  for (int i = 0; i < program_.functions.size(); ++i) {
    if (partition_.functions()[i].share == share_) own.push_back(i);
  }
  for (const int number : own) function(number);  // The module keeps them in this order.
  if (share_ == kFirstShare && !tiers_[0].gpu) {
    module_.appendModuleInlineAsm(
        data_placeholder(prefix_ + "data", data_section_bytes(program_.data), partition_.size() > 1));
    if (!tiers_[0].is_bare_metal()) module_.appendModuleInlineAsm(kMarginBeforeCode);
    define_globals();
  }
  for (const int number : own) define_function(number);
}

std::string Unit::symbol_of(int64_t function) const {
  const loop::Function& source = program_.functions.at(function);
  if (is_named_outside(source)) return source.name;
  std::string name = source.name.empty() ? "kernel" : source.name.substr(0, kLongestName);
  std::ranges::replace_if(name, [](char each) { return !llvm::isAlnum(each) && each != '.'; }, '_');
  return fmt::format("{}{}.{}", prefix_, name, function);
}

llvm::Function* Unit::function(int64_t number) {
  llvm::Function*& known = functions_[number];
  if (known != nullptr) return known;
  const loop::Function& source = program_.functions.at(number);
  const auto type_of = [&](loop::Type type) { return translate_type(module_.getContext(), type); };
  known = llvm::Function::Create(
      llvm::FunctionType::get(type_of(source.result), map_each(source.arguments, type_of), false),
      GlobalValue::ExternalLinkage, symbol_of(number), module_);
  known->setDoesNotThrow();
  if (tiers_[0].gpu) known->setConvergent();  // It may hold a barrier.
  if (is_named_outside(source)) return known;
  partition_.functions()[number].is_used_elsewhere ? hide(*known)
                                                   : known->setLinkage(GlobalValue::InternalLinkage);
  return known;
}

void Unit::define_function(int64_t number) {
  const loop::Function& source = program_.functions[number];
  llvm::Function& defined = *function(number);
  const target::Target& target = target_of(source);
  // For profilers and debuggers. On bare metal, the tables would draw in an unwinder.
  if (!target.is_bare_metal() && !target.gpu) defined.setUWTableKind(llvm::UWTableKind::Async);
  defined.addFnAttr("no-builtins");
  set_cpu(defined, target, source.tier == loop::kAnyCpu ? Cpu::Oldest : Cpu::Target);
  if (source.is_inlined) defined.addFnAttr(llvm::Attribute::AlwaysInline);
  // There the stack is aligned as after no call.
  if (source.linkage == Linkage::Start) defined.addFnAttr("stackrealign");
  if (source.linkage == Linkage::Unload) llvm::appendToGlobalDtors(module_, &defined, kDefaultPriority);
  if (source.linkage == Linkage::Kernel) mark_as_kernel(defined, source);
  translate_body(*this, source, defined);
}

Constant* Unit::address(loop::Address of) {
  llvm::IRBuilder<> b(module_.getContext());
  switch (of.kind) {
    case loop::Address::Kind::Null: return Constant::getNullValue(b.getPtrTy());
    case loop::Address::Kind::Data:
      return llvm::ConstantExpr::getGetElementPtr(b.getInt8Ty(), data_, b.getInt64(of.number));
    case loop::Address::Kind::Global: return globals_.at(of.number);
    case loop::Address::Kind::Function: return function(of.number);
  }
  FERRULE_BUG("unknown kind of address");
}

/// They may refer to each other in any order, so the first round leaves the addresses null.
void Unit::define_globals() {
  for (const loop::Global& global : program_.globals) {
    const auto linkage = global.symbol.empty() ? GlobalValue::PrivateLinkage : GlobalValue::ExternalLinkage;
    globals_.push_back(new llvm::GlobalVariable(module_, contents_of(global, false)->getType(), true, linkage,
                                                nullptr, global.symbol));
  }
  for (size_t i = 0; i < globals_.size(); ++i)
    globals_[i]->setInitializer(contents_of(program_.globals[i], true));
}

Constant* Unit::contents_of(const loop::Global& global, bool has_addresses) {
  if (const auto* text = std::get_if<std::string>(&global.contents))
    return llvm::ConstantDataArray::getString(module_.getContext(), *text);
  const auto rows = map_each(std::get<std::vector<loop::Record>>(global.contents),
                             [&](const loop::Record& row) { return constant_of(row, has_addresses); });
  llvm::Type* row_type = rows.empty() ? llvm::Type::getInt64Ty(module_.getContext()) : rows[0]->getType();
  return llvm::ConstantArray::get(llvm::ArrayType::get(row_type, rows.size()), rows);
}

Constant* Unit::constant_of(const loop::Record& record, bool has_addresses) {
  llvm::LLVMContext& context = module_.getContext();
  const llvm::DataLayout& layout = module_.getDataLayout();
  const auto fields = [&](uint64_t own_size) {
    const Overloaded translate_field{
        [&](loop::Integer integer) -> Constant* {
          return llvm::ConstantInt::get(translate_type(context, {integer.type}), integer.value,
                                        is_signed(integer.type));
        },
        [&](loop::Address of) { return address(has_addresses ? of : loop::Address{}); },
        [&](loop::OwnSize) -> Constant* {
          return llvm::ConstantInt::get(layout.getIntPtrType(context), own_size);
        }};
    return map_each(record, [&](const loop::Field& field) { return std::visit(translate_field, field); });
  };
  return llvm::ConstantStruct::getAnon(
      context, fields(layout.getTypeAllocSize(llvm::ConstantStruct::getTypeForElements(context, fields(0)))));
}

}  // namespace ferrule::backend
