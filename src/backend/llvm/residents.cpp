// The functions and descriptors of ferrule/resident.h, and the tables that runtime/blocks.h describes.
#include <llvm/Support/xxhash.h>

#include "backend/llvm/symbol_writer.hpp"

namespace ferrule::backend {
namespace {

class ResidentWriter : SymbolWriter {
 public:
  ResidentWriter(const Unit& unit, const loop::Program& program, std::string name, llvm::Constant* key)
      : SymbolWriter(unit), program_(program), name_(std::move(name)), key_(key) {}

  void add(llvm::Function* prepare) {
    llvm::Constant* none = llvm::Constant::getNullValue(pointer_);
    llvm::Constant* info = global(sized_struct({prepare != nullptr ? add_weights(prepare) : none,
                                                program_.residents.state.empty() ? none : add_state()}));
    begin(name_ + "_resident", pointer_, {}, true);
    b_.CreateRet(info);
  }

 private:
  struct Table {
    llvm::GlobalVariable* arrays;
    llvm::Constant* layout;
  };

  Table add_table(const std::vector<NamedTensor>& all, std::vector<std::optional<int64_t>> initial) {
    initial.resize(all.size());
    llvm::GlobalVariable* arrays = describe(
        map_each(all, [](const NamedTensor& each) { return ir::Port{each.name, ir::type_of(each.value)}; }));
    const Dims offsets = ir::block_offsets(all);
    Constants slots;
    for (int i = 0; i < all.size(); ++i) {
      llvm::Constant* start = initial[i] ? llvm::ConstantExpr::getGetElementPtr(b_.getInt8Ty(), unit_.data,
                                                                                b_.getInt64(*initial[i]))
                                         : llvm::Constant::getNullValue(pointer_);
      slots.push_back(llvm::ConstantStruct::getAnon({arrays->getInitializer()->getAggregateElement(i),
                                                     b_.getInt64(offsets[i]),
                                                     b_.getInt64(all[i].value.byte_count()), start}));
    }
    return {arrays, record({key_, array(slots[0]->getType(), slots), b_.getInt64(all.size()),
                            b_.getInt64(offsets.back())})};
  }

  /// NAME_`action` calls the runtime's ferrule_`action`, with `table` before its own arguments.
  llvm::Constant* forward(const std::string& action, llvm::Constant* table, llvm::Type* result,
                          const std::vector<llvm::Type*>& arguments) {
    llvm::Function* function = begin(name_ + "_" + action, result, arguments, true);
    return_runtime_call("ferrule_" + action, joined<llvm::Value*>({table}, arguments_of(function)));
    return function;
  }

  llvm::Constant* add_weights(llvm::Function* prepare) {
    const auto [arrays, layout] = add_table(program_.residents.weights, {});
    llvm::Constant* recipe = record({layout, b_.getInt64(program_.prepared_bytes),
                                     b_.getInt64(program_.preparation->workspace_bytes.constant()), prepare});
    return global(sized_struct({arrays, count(program_.residents.weights),
                                forward("weights_load", recipe, b_.getInt32Ty(), std::vector(3, pointer_)),
                                forward("weights_create", recipe, b_.getInt32Ty(), std::vector(3, pointer_)),
                                forward("weights_release", recipe, b_.getVoidTy(), {pointer_})}));
  }

  llvm::Constant* add_state() {
    const auto [arrays, layout] = add_table(program_.residents.state, program_.initial_state);
    return global(
        sized_struct({arrays, count(program_.residents.state),
                      forward("state_create", layout, b_.getInt32Ty(), std::vector(2, pointer_)),
                      forward("state_release", layout, b_.getVoidTy(), {pointer_}),
                      forward("state_reset", layout, b_.getVoidTy(), {pointer_}),
                      forward("state_array", layout, pointer_, {pointer_, b_.getInt32Ty()}),
                      forward("state_save", layout, b_.getInt32Ty(), std::vector(3, pointer_)),
                      forward("state_restore", layout, b_.getInt32Ty(), std::vector(3, pointer_))}));
  }

  const loop::Program& program_;
  std::string name_;
  llvm::Constant* key_;
};

}  // namespace

void add_residents(const Unit& unit, const loop::Program& program, const std::string& name,
                   llvm::GlobalVariable* key, llvm::Function* prepare) {
  ResidentWriter(unit, program, name, key).add(prepare);
  std::string text = FERRULE_VERSION;
  llvm::raw_string_ostream stream(text);
  unit.module.print(stream, nullptr);
  for (const auto& [offset, contents] : program.data.pieces)
    stream << ' '
           << llvm::xxh3_64bits({reinterpret_cast<const uint8_t*>(contents.data()),
                                 static_cast<size_t>(contents.byte_count())});
  key->setInitializer(llvm::ConstantInt::get(key->getValueType(), llvm::xxh3_64bits(text)));
}

}  // namespace ferrule::backend
