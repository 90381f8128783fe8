// The routines for real matrices, with the arrays that src/ir/routines.cpp lists for each.
#include "across.hpp"
#include "elimination.hpp"
#include "spectra.hpp"

namespace ferrule::runtime {
namespace {

template <class Solve>
INLINED Index each_problem(void* const* arrays, Index count, const Solve& solve) {
  for (Index i = 0; i < count; ++i) solve(Problem{arrays, i});
  return 0;
}

template <class Solve>
INLINED Index each_group(void* const* arrays, int scratch, Index option, Index count, const Solve& solve) {
  const bool is_interleaved = (option & kInterleaved) != 0;
  if (is_interleaved) count *= kInterleavedProblems;
  for (Index i = 0; i < count; i += kLanes)
    solve(Group{{arrays, i}, count - i, is_interleaved, Room(arrays[scratch])});
  return 0;
}

}  // namespace

extern "C" ROUTINE(cholesky) {
  return each_problem(arrays, count, [&](Problem p) {
    cholesky_in_panels(p.array(0, m * n), p.array(1, m * n), n, option, Room(arrays[2]));
  });
}

extern "C" ROUTINE(cholesky_across) {
  (void)m;
  return each_group(arrays, 2, option, count, [&](Group group) { cholesky_across(group, n, option); });
}

extern "C" ROUTINE(lu) {
  return each_problem(arrays, count, [&](Problem p) {
    lu_in_panels(p.array(0, m * n), p.array(1, m * n), p.array<int32_t>(2, smaller(m, n)),
                 p.array<int32_t>(3, m), m, n, option, Room(arrays[4]));
  });
}

extern "C" ROUTINE(lu_across) {
  return each_group(arrays, 4, option, count, [&](Group group) { lu_across(group, m, n, option); });
}

extern "C" ROUTINE(triangular_solve) {
  return each_problem(arrays, m * n == 0 ? 0 : count, [&](Problem p) {
    solve_triangle(p.array(0, m * m), p.array(1, m * n), p.array(2, m * n), m, n, option, Room(arrays[3]));
  });
}

extern "C" ROUTINE(triangular_solve_across) {
  return each_group(arrays, 3, option, m * n == 0 ? 0 : count,
                    [&](Group group) { solve_across(group, m, n, option); });
}

extern "C" ROUTINE(tridiagonal_solve_across) {
  return each_group(arrays, 6, option, count, [&](Group group) { tridiagonal_across(group, m, n); });
}

extern "C" ROUTINE(qr) {
  return each_problem(arrays, count, [&](Problem p) {
    qr_in_blocks(p.array(0, m * n), p.array(1, m * n), p.array(2, smaller(m, n)), m, n, option,
                 Room(arrays[3]));
  });
}

extern "C" ROUTINE(reflection_product) {
  (void)option;
  return each_problem(arrays, count, [&](Problem p) {
    multiply_out(p.array(0, m * n), p.array(1, n), p.array(2, m * n), m, n, Room(arrays[3]));
  });
}

extern "C" ROUTINE(hermitian_eigen) {
  const Index vector_count = option & kValuesOnly ? 0 : m * n;
  return each_problem(arrays, count, [&](Problem p) {
    number* vectors = p.array(1, vector_count);
    number* values = p.array(2, n);
    const bool succeeded =
        n == 0 || symmetric_eigen(p.array(0, m * n), vectors, values, n, vector_count > 0, Room(arrays[4]));
    *p.array<int32_t>(3, 1) = succeeded ? 0 : 1;
    if (succeeded) return;
    fill_with_nan(vectors, vector_count);
    fill_with_nan(values, n);
  });
}

extern "C" ROUTINE(hermitian_eigen_across) {
  (void)m;
  return each_group(arrays, 4, option, count, [&](Group group) { eigen_across(group, n, option); });
}

/// The option is 0 for no vectors, 1 for n left ones, and 2 for all m.
extern "C" ROUTINE(singular_values) {
  const Index left_count = option == 0 ? 0 : option == 1 ? n : m;
  const Index right_size = option == 0 ? 0 : n * n;
  return each_problem(arrays, count, [&](Problem p) {
    number* values = p.array(1, n);
    number* left = p.array(2, m * left_count);
    number* right = p.array(3, right_size);
    if (n == 0) Padded{left, m, left_count}.set_identity();
    const bool succeeded = n == 0 || singular_decomposition(p.array(0, m * n), values, left, right, m, n,
                                                            left_count, Room(arrays[5]));
    *p.array<int32_t>(4, 1) = succeeded ? 0 : 1;
    if (succeeded) return;
    fill_with_nan(values, n);
    fill_with_nan(left, m * left_count);
    fill_with_nan(right, right_size);
  });
}

}  // namespace ferrule::runtime
