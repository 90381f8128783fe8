// The arrays that each routine takes and gives.
#include "ir/routines.hpp"

#include "support/error.hpp"

namespace ferrule::ir {

RoutineForm form_of(const Routine& op) {
  const auto array_of = [](ElementType type) {
    return [type](const Size& count) { return Type{real_type(type), {count * (is_complex(type) ? 2 : 1)}}; };
  };
  const auto numbers = array_of(op.element);
  const auto reals = array_of(real_type(op.element));
  const auto complexes = array_of(complex_type(real_type(op.element)));
  const auto integers = array_of(ElementType::I32);
  const Size& m = op.rows;
  const Size& n = op.columns;
  const Type matrix = numbers(m * n);
  const Type info = integers(1);
  const Size beside = max(n - 1, 0);
  switch (op.kind) {
    case RoutineKind::Cholesky: return {"cholesky", {matrix}, {matrix}};
    case RoutineKind::Lu: return {"lu", {matrix}, {matrix, integers(min(m, n)), integers(m)}};
    case RoutineKind::LowerSolve: return {"lower_solve", {numbers(m * m), matrix}, {matrix}};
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
      return {"hermitian_eigen", {matrix}, {matrix, reals(n), info}, {numbers(n * (n + 3))}};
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
  }
  FERRULE_BUG("unknown routine");
}

std::string symbol_of(const Routine& op) {
  return fmt::format("{}_{}", form_of(op).name, ferrule::to_string(op.element));
}

}  // namespace ferrule::ir
