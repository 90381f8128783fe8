// Reads each Routine's flat arrays and options, and hands its matrices to a formula of routines/.
#include "optimize/expand_routines.hpp"

#include "../../runtime/dense/options.h"
#include "../../runtime/fourier/lengths.h"
#include "ir/rewriter.hpp"
#include "ir/vector_routines.hpp"
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/ordering.hpp"
#include "optimize/routines/formulas.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;
using namespace library;
using namespace routines;

Array by_rows(Value flat, const Size& rows, const Size& columns) {
  return reshape(flat, {flat.extent(0), rows, columns});
}

Array as_row(Value flat) { return by_rows(flat, 1, flat.extent(1)); }

Array matrix_in(Value flat, ElementType element, const Size& rows, const Size& columns, bool by_columns) {
  if (by_columns) return transposed(matrix_in(flat, element, columns, rows, false));
  if (!is_complex(element)) return by_rows(flat, rows, columns);
  return bitcast(reshape(flat, {flat.extent(0), rows, columns, 2}), element);
}

Arrays by_columns(const Arrays& results) {
  return map_each(results, [](Array x) { return Array(transposed(x)); });
}

Array expand_order(const Routine& op, const Values& operands) {
  const bool has_floats = op.element == ElementType::F32;
  Value keys = has_floats ? total_order_key(operands[0]) : operands[0];
  if (has_floats && op.option != 0) keys = ~keys;
  const Arrays words = map_each(axis_range(0, has_floats ? 1 : op.option),
                                [&](int k) { return as_row(slice_axis(keys, 1, k * op.rows, op.rows)); });
  return order(words, as_row(operands[1]), op.columns);
}

Arrays expand_fourier(const Routine& op, const Values& operands) {
  FERRULE_CHECK((op.option & ~(FOURIER_REAL | FOURIER_INVERSE)) == 0);
  const Size kept = op.option & FOURIER_REAL ? floor_div(op.rows, 2) + 1 : op.rows;
  const auto part = [&](int k) { return by_rows(operands[k], kept, op.columns); };
  const auto parts = [](Array z) { return Arrays{real_part(z), imaginary_part(z)}; };
  if (op.option == FOURIER_REAL) {
    const Array signal = convert(by_rows(operands[0], op.rows, op.columns), complex_type(op.element));
    return parts(with_length(fourier(signal), kDown, kept));
  }
  const Array z = complex_of({part(0), part(1)});
  if (op.option & FOURIER_REAL) return {real_part(inverse_fourier(whole_spectrum(z, op.rows)))};
  return parts(op.option & FOURIER_INVERSE ? inverse_fourier(z) : fourier(z));
}

/// The results, each with its elements in the order of its flat array.
Arrays expand(const Routine& op, const Values& operands) {
  FERRULE_CHECK(problems_in_row(op) == 1);
  const Size& m = op.rows;
  const Size& n = op.columns;
  const auto matrix = [&](int k, const Size& columns, bool lies_by_columns = true) {
    return matrix_in(operands[k], op.element, m, columns, lies_by_columns);
  };
  // The direct routines lay out real matrices as their options say.
  const auto has_columns = [&](int bit) { return is_complex(op.element) || (op.option & bit) != 0; };
  const auto direct = [&] { return matrix(0, n, has_columns(DENSE_BY_COLUMNS)); };
  const auto laid_out = [&](const Arrays& results, int bit = 0) {
    return has_columns(bit) ? by_columns(results) : results;
  };
  switch (op.kind) {
    case RoutineKind::Order: return {expand_order(op, operands)};
    case RoutineKind::TruePositions: return true_positions(as_row(operands[0]));
    case RoutineKind::Suppress:
      return suppress(transposed(by_rows(operands[0], m, 4)), by_rows(operands[1], n, m), as_row(operands[2]),
                      as_row(operands[3]), min(m, op.option));
    case RoutineKind::Fourier: return expand_fourier(op, operands);
    case RoutineKind::Cholesky: return laid_out({cholesky(direct())});
    case RoutineKind::Lu: return laid_out(lu(direct()));
    case RoutineKind::Qr: return laid_out(qr(direct()));
    case RoutineKind::TriangularSolve: {
      const Array x = triangular_solve(
          matrix(0, m, has_columns(DENSE_BY_COLUMNS)), matrix(1, n, has_columns(DENSE_SIDES_BY_COLUMNS)),
          (op.option & DENSE_UPPER_TRIANGLE) != 0, (op.option & DENSE_UNIT_DIAGONAL) != 0);
      return laid_out({x}, DENSE_SIDES_BY_COLUMNS);
    }
    case RoutineKind::ReflectionProduct:
      return {apply_reflections(direct(), as_row(operands[1]), identity(direct(), m, n))};
    case RoutineKind::TridiagonalSolve:
      return by_columns(tridiagonal_solve(matrix(0, 1), matrix(1, 1), matrix(2, 1), matrix(3, n)));
    case RoutineKind::PivotedQr: return by_columns(pivoted_qr(matrix(0, n), as_row(operands[1])));
    case RoutineKind::Hessenberg: return by_columns(hessenberg(matrix(0, n)));
    case RoutineKind::Tridiagonal: return by_columns(tridiagonal(matrix(0, n)));
    case RoutineKind::HermitianEigen: return by_columns(hermitian_eigen(matrix(0, n)));
    case RoutineKind::SingularValues:
      return by_columns(singular_values(matrix(0, n), op.option == 2 ? m : n));
    case RoutineKind::Schur:
    case RoutineKind::GeneralEigen:
      fail("{} has no form for a GPU; compile without --device, or use eigh if the matrix is symmetric",
           op.kind == RoutineKind::Schur ? "the Schur form" : "the general eigenproblem");
  }
  FERRULE_BUG("unknown routine");
}

class Expander : public Rewriter {
  Values rewrite(const Node& node, const Values& operands) override {
    const auto* op = node.as<Routine>();
    if (op == nullptr) return copy(node, operands);
    Values results;
    for (const Array x : expand(*op, operands)) {
      const Type& type = node.types[results.size()];
      // An option may leave a result out, and its work is then dead.
      results.push_back(type.shape[1] == 0 ? full(graph(), type, 0)
                                           : reshape(bitcast(x, type.element), type.shape));
    }
    return results;
  }
};

}  // namespace

Function expand_routines(const Function& function) { return Expander().run(function); }

}  // namespace ferrule::optimize
