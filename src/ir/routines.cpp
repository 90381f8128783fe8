// The arrays that each routine takes and gives.
#include "ir/routines.hpp"

#include "../../runtime/dense/options.h"
#include "../../runtime/fourier/lengths.h"
#include "ir/vector_routines.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {
namespace {

using enum ElementType;

/// As runtime/order.c uses it: the items and counters of a radix sort, the candidates of a selection, and
/// the marks on runs of keys that agree so far.
std::vector<Type> order_scratch(const Size& length, bool selects, bool has_words) {
  return {{I64, {2 * length + 8}},
          {I32, {min(512 + length, 2048)}},
          {I32, {selects ? length : 0}},
          {U8, {has_words ? length : 0}}};
}

RoutineForm order_form(const Routine& op) {
  const int words = op.element == I32 ? op.option : 1;
  return {"order",
          {{op.element, {op.rows * words}}, {I32, {1}}},
          {{I32, {op.columns}}},
          order_scratch(op.rows, op.columns != op.rows, words > 1)};
}

/// Its scratch is the kept boxes, in whole vectors; and the candidates, their keys and their order.
RoutineForm suppress_form(const Routine& op) {
  const Size room = min(op.rows, op.option);
  const int words = byte_width(op.element) / 4;
  return {
      "suppress",
      {{op.element, {4 * op.rows}}, {op.element, {op.columns * op.rows}}, {op.element, {2}}, {I64, {2}}},
      {{I32, {2 * op.columns * room}}, {I64, {1}}},
      joined({{op.element, {5 * (room + 16)}}, {I32, {op.rows}}, {I32, {words * op.rows}}, {I32, {op.rows}}},
             order_scratch(op.rows, true, words > 1))};
}

}  // namespace

static RoutineForm form_of_one(const Routine& op) {
  const auto array_of = [](ElementType type) {
    return [type](const Size& count) { return Type{real_type(type), {count * (is_complex(type) ? 2 : 1)}}; };
  };
  const auto numbers = array_of(op.element);
  const auto reals = array_of(real_type(op.element));
  const auto complexes = [&](const Size& count) { return reals(2 * count); };
  const auto integers = array_of(ElementType::I32);
  const Size& m = op.rows;
  const Size& n = op.columns;
  const Type matrix = numbers(m * n);
  const Type info = integers(1);
  const Size beside = max(n - 1, 0);
  switch (op.kind) {
    case RoutineKind::Order: return order_form(op);
    case RoutineKind::TruePositions: return {"true_positions", {{Bool, {m}}}, {{I64, {m}}, {I64, {1}}}};
    case RoutineKind::Suppress: return suppress_form(op);
    case RoutineKind::Cholesky: return {"cholesky", {matrix}, {matrix}};
    case RoutineKind::Lu: return {"lu", {matrix}, {matrix, integers(min(m, n)), integers(m)}};
    case RoutineKind::TriangularSolve: return {"triangular_solve", {numbers(m * m), matrix}, {matrix}};
    case RoutineKind::TridiagonalSolve:
      return {"tridiagonal_solve",
              {numbers(m), numbers(m), numbers(m), matrix},
              {matrix, info},
              {numbers(3 * m)}};
    case RoutineKind::Qr: return {"qr", {matrix}, {matrix, numbers(min(m, n))}};
    case RoutineKind::PivotedQr:
      return {"pivoted_qr", {matrix, integers(n)}, {matrix, integers(n), numbers(min(m, n))}};
    case RoutineKind::Hessenberg: return {"hessenberg", {matrix}, {matrix, numbers(beside)}, {numbers(n)}};
    case RoutineKind::Tridiagonal:
      return {"tridiagonal", {matrix}, {matrix, reals(n), reals(beside), numbers(beside)}, {numbers(n)}};
    case RoutineKind::HermitianEigen:
      return {"hermitian_eigen",
              {matrix},
              {numbers(op.option & DENSE_VALUES_ONLY ? 0 : m * n), reals(n), info},
              {numbers(n * (n + 3))}};
    case RoutineKind::SingularValues: {
      const Size wanted = op.option > 0 ? 1 : 0;
      return {"singular_values",
              {matrix},
              {reals(n), numbers(wanted * m * (op.option == 2 ? m : n)), numbers(wanted * n * n), info},
              {numbers(n * (m + n + 3) + m)}};
    }
    case RoutineKind::Schur:
      return {"schur", {matrix}, {matrix, matrix, complexes(n), info}, {numbers(2 * n)}};
    case RoutineKind::GeneralEigen:
      return {"general_eigen",
              {matrix},
              {complexes(n), complexes(n * n * (op.option >> 1)), complexes(n * n * (op.option & 1)), info},
              {numbers(n * (2 * n + 3)), complexes(n * (2 * n + 1) * (op.option != 0 ? 1 : 0))}};
    case RoutineKind::ReflectionProduct: return {"reflection_product", {matrix, numbers(n)}, {matrix}};
    case RoutineKind::Fourier: {
      const auto parts = [&](const Size& length, int paired_bit) {
        if (op.option & paired_bit) return std::vector{numbers(2 * length * n)};
        return std::vector{numbers(length * n), numbers(length * n)};
      };
      if (!(op.option & FOURIER_REAL))
        return {"fourier", parts(m, FOURIER_PAIRED_OPERAND), parts(m, FOURIER_PAIRED_RESULT)};
      const Size kept = op.option & FOURIER_WHOLE_SPECTRUM ? m : floor_div(m, 2) + 1;
      if (op.option & FOURIER_INVERSE) return {"fourier", parts(kept, FOURIER_PAIRED_OPERAND), {matrix}};
      return {"fourier", {matrix}, parts(kept, FOURIER_PAIRED_RESULT)};
    }
  }
  FERRULE_BUG("unknown routine");
}

RoutineForm form_of(const Routine& op) {
  RoutineForm form = form_of_one(op);
  for (Type& type : form.operands) type.shape[0] *= problems_in_row(op);
  for (Type& type : form.results) type.shape[0] *= problems_in_row(op);
  return form;
}

std::string symbol_of(const Routine& op) {
  return fmt::format("{}_{}", form_of(op).name, ferrule::to_string(op.element));
}

}  // namespace ferrule::ir
