// Loads and stores: the cheapest instructions for each stride and mask.
#include "backend/llvm/instructions.hpp"
#include "target/cost.hpp"

namespace ferrule::backend {
namespace {

using llvm::Value;

class Accessor {
 public:
  Accessor(const target::Target& target, llvm::IRBuilder<>& builder, const MemoryAccess& access)
      : target_(target),
        module_(*builder.GetInsertBlock()->getModule()),
        b_(builder),
        access_(access),
        lanes_(access.type.lanes),
        element_(is_bool() ? builder.getInt8Ty()
                           : translate_type(builder.getContext(),
                                            {access.type.element, 1, access.type.is_pointer})),
        alignment_(access.type.is_pointer ? module_.getDataLayout().getPointerSize()
                                          : byte_width(access.type.element)) {}

  Value* load() {
    Value* stored = load_stored();
    return is_bool() ? b_.CreateIsNotNull(stored) : stored;
  }

  void store(Value* value) {
    if (is_bool()) value = b_.CreateZExt(value, value->getType()->getWithNewType(element_));
    if (lanes_ == 1) {
      b_.CreateAlignedStore(value, address(), alignment_);
    } else if (stride() == 1 && needs_mask()) {
      b_.CreateMaskedStore(value, address(), alignment_, mask());
    } else if (stride() == 1) {
      b_.CreateAlignedStore(resize(value, access_.active, access_.active), address(), alignment_);
    } else if (access_.mask) {
      b_.CreateMaskedScatter(value, addresses(), alignment_, mask());
    } else {
      for (int lane = 0; lane < access_.active; ++lane)
        b_.CreateAlignedStore(b_.CreateExtractElement(value, lane), address(lane), alignment_);
    }
  }

 private:
  bool is_bool() const { return access_.type.element == ElementType::Bool; }
  bool is_gather() const { return access_.offset->getType()->isVectorTy(); }
  llvm::Type* vector(int lanes) const { return llvm::FixedVectorType::get(element_, lanes); }
  llvm::Constant* zeros() const { return llvm::Constant::getNullValue(vector(lanes_)); }

  /// Only AVX-512's masks beat two or three narrower moves.
  bool needs_mask() const { return access_.mask || (access_.active < lanes_ && target_.vector_bytes == 64); }

  std::optional<int64_t> stride() const {
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(access_.stride);
    return known && !is_gather() ? std::optional(known->getSExtValue()) : std::nullopt;
  }

  Value* mask() const {
    std::vector<llvm::Constant*> working(lanes_, b_.getFalse());
    std::fill_n(working.begin(), access_.active, b_.getTrue());
    Value* prefix = llvm::ConstantVector::get(working);
    return access_.mask ? b_.CreateAnd(access_.mask, prefix) : prefix;
  }

  /// In the form that LLVM would give it. For each one that it rewrites, it visits all uses of a stack slot.
  Value* advanced(Value* pointer, Value* elements) const {
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(elements);
    if (known == nullptr || !known->getType()->isIntegerTy())
      return b_.CreateGEP(element_, pointer, elements);
    if (known->isZero()) return pointer;
    const llvm::DataLayout& layout = module_.getDataLayout();
    const uint64_t bytes = layout.getTypeAllocSize(element_).getFixedValue() * known->getSExtValue();
    Value* step = b_.CreateTrunc(b_.getInt64(bytes), layout.getIndexType(pointer->getType()));
    const auto* slot = llvm::dyn_cast<llvm::AllocaInst>(pointer);
    const bool is_inside = slot != nullptr && bytes < layout.getTypeAllocSize(slot->getAllocatedType());
    return is_inside ? b_.CreateInBoundsPtrAdd(pointer, step) : b_.CreatePtrAdd(pointer, step);
  }

  Value* address() const {
    if (address_ == nullptr) address_ = advanced(access_.pointer, access_.offset);
    return address_;
  }

  Value* address(int lane) const {
    if (is_gather()) return advanced(access_.pointer, b_.CreateExtractElement(access_.offset, lane));
    return advanced(address(), b_.CreateMul(access_.stride, b_.getInt64(lane)));
  }

  Value* addresses() const {
    if (is_gather()) return address();
    Value* steps = b_.CreateStepVector(llvm::FixedVectorType::get(b_.getInt64Ty(), lanes_));
    return advanced(address(), b_.CreateMul(steps, b_.CreateVectorSplat(lanes_, access_.stride)));
  }

  /// The first `kept` lanes of `value`, and zeros up to `lanes`.
  Value* resize(Value* value, int kept, int lanes) const {
    const auto old_lanes =
        static_cast<int>(llvm::cast<llvm::FixedVectorType>(value->getType())->getNumElements());
    if (old_lanes == lanes) return value;
    std::vector<int> picks(lanes);
    for (int lane = 0; lane < lanes; ++lane) picks[lane] = lane < kept ? lane : old_lanes;
    return b_.CreateShuffleVector(value, llvm::Constant::getNullValue(value->getType()), picks);
  }

  Value* load_vector(int lanes, int64_t first) const {
    return b_.CreateAlignedLoad(vector(lanes), advanced(address(), b_.getInt64(first)), alignment_);
  }

  /// Whole vectors that cover the elements and go no further, shuffled together.
  Value* load_interleaved(int64_t step) const {
    Value* result = zeros();
    const int64_t span = (lanes_ - 1) * step + 1;
    for (int64_t covered = 0; covered < span; covered += lanes_) {
      const int64_t first = std::min(covered, span - lanes_);
      std::vector<int> picks(lanes_);
      for (int lane = 0; lane < lanes_; ++lane) {
        const int64_t position = lane * step - first;
        picks[lane] = position >= 0 && position < lanes_ ? lanes_ + static_cast<int>(position) : lane;
      }
      result = b_.CreateShuffleVector(result, load_vector(lanes_, first), picks);
    }
    return result;
  }

  Value* load_stored() {
    if (lanes_ == 1 && access_.mask && target_.gpu) return load_in_branch();
    if (lanes_ == 1) {
      Value* source = access_.mask ? b_.CreateSelect(access_.mask, address(), harmless_zero()) : address();
      return b_.CreateAlignedLoad(element_, source, alignment_);
    }
    const std::optional<int64_t> step = stride();
    if (step == 1 && needs_mask())
      return b_.CreateMaskedLoad(vector(lanes_), address(), alignment_, mask(), zeros());
    if (step == 1) return resize(load_vector(access_.active, 0), access_.active, lanes_);
    if (step == -1) {
      Value* first = advanced(address(), b_.getInt64(1 - lanes_));
      return b_.CreateVectorReverse(
          b_.CreateMaskedLoad(vector(lanes_), first, alignment_, b_.CreateVectorReverse(mask()), zeros()));
    }
    if (access_.mask || is_gather())
      return b_.CreateMaskedGather(vector(lanes_), addresses(), alignment_, mask(), zeros());
    if (step && *step > 1 && *step <= target::kLongestShuffledStride && access_.active == lanes_)
      return load_interleaved(*step);
    Value* result = zeros();
    for (int lane = 0; lane < access_.active; ++lane) {
      result =
          b_.CreateInsertElement(result, b_.CreateAlignedLoad(element_, address(lane), alignment_), lane);
    }
    return result;
  }

  /// A GPU's assembler makes one predicated load of this.
  Value* load_in_branch() {
    llvm::BasicBlock* before = b_.GetInsertBlock();
    llvm::BasicBlock* taken = llvm::BasicBlock::Create(b_.getContext(), "", before->getParent());
    llvm::BasicBlock* after = llvm::BasicBlock::Create(b_.getContext(), "", before->getParent());
    b_.CreateCondBr(access_.mask, taken, after);
    b_.SetInsertPoint(taken);
    Value* loaded = b_.CreateAlignedLoad(element_, address(), alignment_);
    b_.CreateBr(after);
    b_.SetInsertPoint(after);
    llvm::PHINode* result = b_.CreatePHI(element_, 2);
    result->addIncoming(loaded, taken);
    result->addIncoming(llvm::Constant::getNullValue(element_), before);
    return result;
  }

  /// What a masked-off scalar load reads in place of its address.
  Value* harmless_zero() const {
    return module_.getOrInsertGlobal("zero", b_.getInt64Ty(), [&] {
      return new llvm::GlobalVariable(module_, b_.getInt64Ty(), true, llvm::GlobalValue::PrivateLinkage,
                                      b_.getInt64(0), "zero");
    });
  }

  const target::Target& target_;
  llvm::Module& module_;
  llvm::IRBuilder<>& b_;
  const MemoryAccess& access_;
  int lanes_;
  llvm::Type* element_;
  llvm::Align alignment_;
  mutable Value* address_ = nullptr;
};

}  // namespace

Value* emit_load(const target::Target& target, llvm::IRBuilder<>& builder, const MemoryAccess& access) {
  return Accessor(target, builder, access).load();
}

void emit_store(const target::Target& target, llvm::IRBuilder<>& builder, const MemoryAccess& access,
                Value* value) {
  Accessor(target, builder, access).store(value);
}

}  // namespace ferrule::backend
