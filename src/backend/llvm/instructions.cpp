// Translates a loop IR function, one instruction at a time. No fast-math flag is ever set.
#include "backend/llvm/instructions.hpp"

#include <llvm/IR/MDBuilder.h>

#include "backend/llvm/unit.hpp"
#include "loop/rewrite.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::backend {
namespace {

using ir::BinaryOp;
using ir::UnaryOp;
using llvm::Value;
using loop::Opcode;
namespace intrinsic = llvm::Intrinsic;

class Translator {
 public:
  Translator(Unit& unit, const loop::Function& source, llvm::Function& function)
      : unit_(unit),
        target_(unit.target_of(source)),
        source_(source),
        function_(function),
        context_(function.getContext()),
        b_(llvm::BasicBlock::Create(context_, "", &function)),
        values_(source.instructions.size()) {}

  void run() {
    translate(source_.body);
    if (function_.getReturnType()->isVoidTy()) {
      b_.CreateRetVoid();
    } else {
      b_.CreateRet(llvm::Constant::getNullValue(function_.getReturnType()));
    }
  }

 private:
  llvm::Type* type(loop::Type type) const { return translate_type(context_, type); }
  ElementType element_of(loop::Id id) const { return source_.instructions[id].type.element; }
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(context_, "", &function_); }

  Value* value(loop::Id id) {
    const loop::Instruction& instruction = source_.instructions[id];
    switch (instruction.opcode) {
      case Opcode::Argument: return function_.getArg(instruction.immediates[0]);
      case Opcode::Constant: return constant(instruction);
      // Made anew at each use: thousands of addresses that are all live at once would only be spilled.
      case Opcode::Offset:
        return b_.CreatePtrAdd(value(instruction.operands[0]), value(instruction.operands[1]));
      default: return values_[id];
    }
  }

  llvm::Constant* constant(const loop::Instruction& instruction) {
    if (instruction.type.is_pointer) return llvm::Constant::getNullValue(type(instruction.type));
    llvm::Type* element = type({instruction.type.element});
    const auto lanes = map_each(instruction.immediates, [&](int64_t bits) {
      const llvm::APInt pattern = llvm::APInt(64, bits).trunc(element->getPrimitiveSizeInBits());
      return llvm::ConstantExpr::getBitCast(llvm::ConstantInt::get(context_, pattern), element);
    });
    if (instruction.type.lanes == 1) return lanes[0];
    if (lanes.size() > 1) return llvm::ConstantVector::get(lanes);
    return llvm::ConstantVector::getSplat(llvm::ElementCount::getFixed(instruction.type.lanes), lanes[0]);
  }

  void translate(const loop::Block& block) {
    for (const loop::Id id : block) values_[id] = translate(id, source_.instructions[id]);
  }

  Value* translate(loop::Id id, const loop::Instruction& instruction) {
    const std::vector<Value*> x =
        map_each(instruction.operands, [&](loop::Id operand) { return value(operand); });
    const int64_t immediate = instruction.immediates.empty() ? 0 : instruction.immediates[0];
    const auto access = [&](size_t first) {
      return MemoryAccess{x[first],         x[first + 1],
                          x[first + 2],     x.size() > first + 3 ? x[first + 3] : nullptr,
                          instruction.type, static_cast<int>(immediate)};
    };
    switch (instruction.opcode) {
      case Opcode::Argument:
      case Opcode::Constant:
      case Opcode::Offset: return nullptr;
      case Opcode::Unary: return unary(static_cast<UnaryOp>(immediate), x[0]);
      case Opcode::Binary:
        if (target_.gpu && instruction.immediates.size() > 1) return emit_for_gpu(b_, instruction, x);
        return binary(static_cast<BinaryOp>(immediate), instruction.type.element, x[0], x[1]);
      case Opcode::Compare:
        return b_.CreateCmp(predicate(immediate, element_of(instruction.operands[0])), x[0], x[1]);
      case Opcode::Select: return b_.CreateSelect(x[0], x[1], x[2]);
      case Opcode::Convert: {
        llvm::Type* to = type(instruction.type);
        const auto cast = llvm::CastInst::getCastOpcode(x[0], is_signed(element_of(instruction.operands[0])),
                                                        to, is_signed(instruction.type.element));
        return b_.CreateCast(cast, x[0], to);
      }
      case Opcode::Bitcast: return b_.CreateBitCast(x[0], type(instruction.type));
      case Opcode::Fma:
        FERRULE_CHECK(target_.has_fma(instruction.type.element == ElementType::F64));
        return b_.CreateIntrinsic(intrinsic::fma, {x[0]->getType()}, x);
      case Opcode::Scale: return emit_scale(b_, x[0], x[1]);
      case Opcode::ShortDot: return emit_short_dot(target_, b_, kind_of(instruction), x[0], x[1], x[2]);
      case Opcode::Half: return half(instruction, x[0]);
      case Opcode::Splat: return b_.CreateVectorSplat(instruction.type.lanes, x[0]);
      case Opcode::Shuffle:
        if (instruction.type.lanes == 1) return b_.CreateExtractElement(x[0], immediate);
        return b_.CreateShuffleVector(
            x[0], x.size() > 1 ? x[1] : llvm::PoisonValue::get(x[0]->getType()),
            std::vector<int>(instruction.immediates.begin(), instruction.immediates.end()));
      case Opcode::Load: return emit_load(target_, b_, access(0));
      case Opcode::Store: emit_store(target_, b_, access(1), x[0]); return nullptr;
      case Opcode::Prefetch:  // For reading, into the second-level cache, as data.
        return b_.CreateIntrinsic(
            intrinsic::prefetch, {b_.getPtrTy()},
            {b_.CreatePtrAdd(x[0], x[1]), b_.getInt32(0), b_.getInt32(2), b_.getInt32(1)});
      case Opcode::Data: return unit_.address({loop::Address::Kind::Data, immediate});
      case Opcode::Global: return unit_.address({loop::Address::Kind::Global, immediate});
      case Opcode::Function: return unit_.function(immediate);
      case Opcode::Stack:
        return allocate(
            llvm::ArrayType::get(b_.getInt8Ty(), immediate),
            immediate > 256 && source_.tier != loop::kAnyCpu && !target_.gpu ? target_.vector_bytes : 16);
      case Opcode::Variable: return allocate(type(instruction.type), 16);
      case Opcode::Get: return b_.CreateLoad(type(instruction.type), x[0]);
      case Opcode::Set: return b_.CreateStore(x[1], x[0]);
      case Opcode::For: counted_loop(id, x[0], instruction.blocks[0]); return nullptr;
      case Opcode::Forever: endless_loop(instruction.blocks[0]); return nullptr;
      case Opcode::Break: {
        llvm::BasicBlock* onward = new_block();
        b_.CreateCondBr(x[0], exits_.back(), onward);
        b_.SetInsertPoint(onward);
        return nullptr;
      }
      case Opcode::If: branch(x[0], instruction.blocks, immediate != 0); return nullptr;
      case Opcode::Call: return b_.CreateCall(unit_.function(immediate), x);
      case Opcode::Spread: FERRULE_BUG("the interface has left a Spread");
      case Opcode::Runtime: return call_runtime(instruction.symbol, type(instruction.type), x);
      case Opcode::Position:
      case Opcode::Shared:
      case Opcode::Barrier:
      case Opcode::AtomicAdd: return emit_for_gpu(b_, instruction, x);
      case Opcode::Return:
        b_.CreateRet(x.empty() ? nullptr : x[0]);
        b_.SetInsertPoint(new_block());
        return nullptr;
    }
    FERRULE_BUG("unknown opcode");
  }

  Value* call_runtime(const std::string& symbol, llvm::Type* result, const std::vector<Value*>& arguments) {
    const auto types = map_each(arguments, [](Value* argument) { return argument->getType(); });
    return b_.CreateCall(
        unit_.module().getOrInsertFunction(symbol, llvm::FunctionType::get(result, types, false)), arguments);
  }

  Value* half(const loop::Instruction& instruction, Value* x) {
    const auto op = static_cast<loop::HalfOp>(instruction.immediates[0]);
    if (op == loop::HalfOp::Decode) return emit_from_half(b_, x);
    if (op == loop::HalfOp::Round) return emit_from_half(b_, emit_to_half(b_, x));
    // The instruction rounds by itself.
    const loop::Instruction& source = source_.instructions[instruction.operands[0]];
    const bool is_rounded =
        source.opcode == Opcode::Half && source.immediates[0] == static_cast<int>(loop::HalfOp::Round);
    return emit_to_half(b_, is_rounded ? value(source.operands[0]) : x);
  }

  Value* unary(UnaryOp op, Value* x) {
    const bool real = x->getType()->isFPOrFPVectorTy();
    switch (op) {
      case UnaryOp::Negate: return real ? b_.CreateFNeg(x) : b_.CreateNeg(x);
      case UnaryOp::Abs:
        return real ? b_.CreateUnaryIntrinsic(intrinsic::fabs, x)
                    : b_.CreateBinaryIntrinsic(intrinsic::abs, x, b_.getFalse());
      case UnaryOp::Not: return b_.CreateNot(x);
      case UnaryOp::PopCount: return b_.CreateUnaryIntrinsic(intrinsic::ctpop, x);
      case UnaryOp::LeadingZeros: return b_.CreateBinaryIntrinsic(intrinsic::ctlz, x, b_.getFalse());
      case UnaryOp::Floor: return b_.CreateUnaryIntrinsic(intrinsic::floor, x);
      case UnaryOp::Ceil: return b_.CreateUnaryIntrinsic(intrinsic::ceil, x);
      case UnaryOp::RoundEven: return b_.CreateUnaryIntrinsic(intrinsic::roundeven, x);
      case UnaryOp::Sqrt: return b_.CreateUnaryIntrinsic(intrinsic::sqrt, x);
      default: FERRULE_BUG("the loop IR has no {}", to_string(op));
    }
  }

  Value* binary(BinaryOp op, ElementType element, Value* x, Value* y) {
    using Kind = llvm::Instruction;
    const auto by_type = [&](auto real, auto with_sign, auto without_sign) {
      if (is_float(element)) return real;
      return is_signed(element) ? with_sign : without_sign;
    };
    switch (op) {
      case BinaryOp::Add: return b_.CreateBinOp(by_type(Kind::FAdd, Kind::Add, Kind::Add), x, y);
      case BinaryOp::Subtract: return b_.CreateBinOp(by_type(Kind::FSub, Kind::Sub, Kind::Sub), x, y);
      case BinaryOp::Multiply: return b_.CreateBinOp(by_type(Kind::FMul, Kind::Mul, Kind::Mul), x, y);
      case BinaryOp::Divide: return b_.CreateBinOp(by_type(Kind::FDiv, Kind::SDiv, Kind::UDiv), x, y);
      case BinaryOp::Remainder: return b_.CreateBinOp(is_signed(element) ? Kind::SRem : Kind::URem, x, y);
      case BinaryOp::Max:
        if (is_float(element)) return emit_float_extremum(target_, b_, true, x, y);
        return b_.CreateBinaryIntrinsic(is_signed(element) ? intrinsic::smax : intrinsic::umax, x, y);
      case BinaryOp::Min:
        if (is_float(element)) return emit_float_extremum(target_, b_, false, x, y);
        return b_.CreateBinaryIntrinsic(is_signed(element) ? intrinsic::smin : intrinsic::umin, x, y);
      case BinaryOp::And: return b_.CreateAnd(x, y);
      case BinaryOp::Or: return b_.CreateOr(x, y);
      case BinaryOp::Xor: return b_.CreateXor(x, y);
      case BinaryOp::ShiftLeft: return b_.CreateShl(x, y);
      case BinaryOp::ShiftRightLogical: return b_.CreateLShr(x, y);
      case BinaryOp::ShiftRightArithmetic: return b_.CreateAShr(x, y);
      default: FERRULE_BUG("the loop IR has no {}", to_string(op));
    }
  }

  static llvm::CmpInst::Predicate predicate(int64_t op, ElementType element) {
    using C = llvm::CmpInst;
    static constexpr std::array kReal{C::FCMP_OEQ, C::FCMP_UNE, C::FCMP_OLT,
                                      C::FCMP_OLE, C::FCMP_OGT, C::FCMP_OGE};
    static constexpr std::array kSigned{C::ICMP_EQ,  C::ICMP_NE,  C::ICMP_SLT,
                                        C::ICMP_SLE, C::ICMP_SGT, C::ICMP_SGE};
    static constexpr std::array kUnsigned{C::ICMP_EQ,  C::ICMP_NE,  C::ICMP_ULT,
                                          C::ICMP_ULE, C::ICMP_UGT, C::ICMP_UGE};
    if (is_float(element)) return kReal.at(op);
    return is_signed(element) ? kSigned.at(op) : kUnsigned.at(op);
  }

  Value* allocate(llvm::Type* allocated, int alignment) {
    llvm::IRBuilder<> at_entry(&function_.getEntryBlock(), function_.getEntryBlock().begin());
    llvm::AllocaInst* slot = at_entry.CreateAlloca(allocated);
    slot->setAlignment(std::max(slot->getAlign(), llvm::Align(alignment)));
    return slot;
  }

  void counted_loop(loop::Id id, Value* count, const loop::Block& body) {
    llvm::BasicBlock* before = b_.GetInsertBlock();
    llvm::BasicBlock* head = new_block();
    llvm::BasicBlock* after = new_block();
    b_.CreateCondBr(b_.CreateICmpSGT(count, b_.getInt64(0)), head, after);
    b_.SetInsertPoint(head);
    // A Cortex-M would count 64 bits in two of its few registers.
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(count);
    if (target_.is_bare_metal() && known != nullptr && known->getValue().isIntN(31))
      count = b_.CreateTrunc(count, b_.getInt32Ty());
    llvm::PHINode* index = b_.CreatePHI(count->getType(), 2);
    values_[id] = b_.CreateZExt(index, b_.getInt64Ty());
    translate(body);
    Value* next = b_.CreateAdd(index, llvm::ConstantInt::get(count->getType(), 1), "", true, true);
    index->addIncoming(llvm::ConstantInt::get(count->getType(), 0), before);
    index->addIncoming(next, b_.GetInsertBlock());
    llvm::BranchInst* again = b_.CreateCondBr(b_.CreateICmpNE(next, count), head, after);
    if (b_.GetInsertBlock() == head && repays_alignment(count)) align_loop(*again);
    b_.SetInsertPoint(after);
  }

  /// On x86, a short loop that straddles 32 bytes is slower, and which ones do is otherwise chance. The
  /// padding runs each time that the loop is entered.
  bool repays_alignment(const Value* count) const {
    constexpr int64_t kFewestTurns = 16;
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(count);
    return target_.architecture == target::Architecture::X86 &&
           (known == nullptr || known->getSExtValue() >= kFewestTurns);
  }

  void align_loop(llvm::BranchInst& again) {
    llvm::MDNode* hint = llvm::MDNode::get(context_, {llvm::MDString::get(context_, "llvm.loop.align"),
                                                      llvm::ConstantAsMetadata::get(b_.getInt32(32))});
    llvm::MDNode* loop = llvm::MDNode::getDistinct(context_, {nullptr, hint});
    loop->replaceOperandWith(0, loop);
    again.setMetadata(llvm::LLVMContext::MD_loop, loop);
  }

  void endless_loop(const loop::Block& body) {
    llvm::BasicBlock* head = new_block();
    exits_.push_back(new_block());
    b_.CreateBr(head);
    b_.SetInsertPoint(head);
    translate(body);
    b_.CreateBr(head);
    b_.SetInsertPoint(exits_.back());
    exits_.pop_back();
  }

  void branch(Value* condition, const std::vector<loop::Block>& blocks, bool rare) {
    const auto starts = map_each(blocks, [&](const loop::Block&) { return new_block(); });
    llvm::BasicBlock* after = new_block();
    b_.CreateCondBr(condition, starts[0], starts.size() > 1 ? starts[1] : after,
                    rare ? llvm::MDBuilder(context_).createUnlikelyBranchWeights() : nullptr);
    for (int i = 0; i < blocks.size(); ++i) {
      b_.SetInsertPoint(starts[i]);
      translate(blocks[i]);
      b_.CreateBr(after);
    }
    b_.SetInsertPoint(after);
  }

  Unit& unit_;
  const target::Target& target_;
  const loop::Function& source_;
  llvm::Function& function_;
  llvm::LLVMContext& context_;
  llvm::IRBuilder<> b_;
  std::vector<Value*> values_;
  std::vector<llvm::BasicBlock*> exits_;
};

llvm::Type* element_type(llvm::LLVMContext& context, ElementType element) {
  if (element == ElementType::F32) return llvm::Type::getFloatTy(context);
  if (element == ElementType::F64) return llvm::Type::getDoubleTy(context);
  FERRULE_CHECK(is_integer(element) || element == ElementType::Bool);
  return llvm::Type::getIntNTy(context, element == ElementType::Bool ? 1 : bit_width(element));
}

}  // namespace

llvm::Type* translate_type(llvm::LLVMContext& context, loop::Type type) {
  if (type == loop::kNothing) return llvm::Type::getVoidTy(context);
  if (type.is_pointer) return llvm::PointerType::get(context, address_space(type.space));
  llvm::Type* element = element_type(context, type.element);
  return type.lanes == 1 ? element : llvm::FixedVectorType::get(element, type.lanes);
}

void translate_body(Unit& unit, const loop::Function& source, llvm::Function& function) {
  Translator(unit, source, function).run();
}

}  // namespace ferrule::backend
