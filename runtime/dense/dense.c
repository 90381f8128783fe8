/* The routines for real matrices, with the arrays that src/ir/routines.cpp lists for each. */
#include "across.h"
#include "elimination.h"
#include "spectra.h"

ROUTINE(cholesky) {
  for (int64_t i = 0; i < count; ++i) {
    cholesky_in_panels(numbers_of(arrays[0], i, m * n), numbers_of(arrays[1], i, m * n), n, option,
                       scratch_at(arrays[2]));
  }
  return 0;
}

ROUTINE(cholesky_across) {
  (void)m;
  for (group g = first_group(arrays, arrays[2], option, count); g.left > 0; g = next_group(g))
    cholesky_across(g, n, option);
  return 0;
}

ROUTINE(lu) {
  for (int64_t i = 0; i < count; ++i) {
    lu_in_panels(numbers_of(arrays[0], i, m * n), numbers_of(arrays[1], i, m * n),
                 integers_of(arrays[2], i, lesser(m, n)), integers_of(arrays[3], i, m), m, n, option,
                 scratch_at(arrays[4]));
  }
  return 0;
}

ROUTINE(lu_across) {
  for (group g = first_group(arrays, arrays[4], option, count); g.left > 0; g = next_group(g))
    lu_across(g, m, n, option);
  return 0;
}

ROUTINE(triangular_solve) {
  if (m == 0 || n == 0) return 0;
  for (int64_t i = 0; i < count; ++i) {
    solve_triangle(numbers_of(arrays[0], i, m * m), numbers_of(arrays[1], i, m * n),
                   numbers_of(arrays[2], i, m * n), m, n, option, scratch_at(arrays[3]));
  }
  return 0;
}

ROUTINE(triangular_solve_across) {
  if (m == 0 || n == 0) return 0;
  for (group g = first_group(arrays, arrays[3], option, count); g.left > 0; g = next_group(g))
    solve_across(g, m, n, option);
  return 0;
}

ROUTINE(tridiagonal_solve_across) {
  for (group g = first_group(arrays, arrays[6], option, count); g.left > 0; g = next_group(g))
    tridiagonal_across(g, m, n);
  return 0;
}

ROUTINE(qr) {
  if (m == 0 || n == 0) return 0;
  for (int64_t i = 0; i < count; ++i) {
    qr_in_blocks(numbers_of(arrays[0], i, m * n), numbers_of(arrays[1], i, m * n),
                 numbers_of(arrays[2], i, lesser(m, n)), m, n, option, scratch_at(arrays[3]));
  }
  return 0;
}

ROUTINE(reflection_product) {
  (void)option;
  if (m == 0 || n == 0) return 0;
  for (int64_t i = 0; i < count; ++i) {
    multiply_out(numbers_of(arrays[0], i, m * n), numbers_of(arrays[1], i, n),
                 numbers_of(arrays[2], i, m * n), m, n, scratch_at(arrays[3]));
  }
  return 0;
}

ROUTINE(hermitian_eigen) {
  const int64_t vector_count = option & DENSE_VALUES_ONLY ? 0 : m * n;
  for (int64_t i = 0; i < count; ++i) {
    number* vectors = numbers_of(arrays[1], i, vector_count);
    number* values = numbers_of(arrays[2], i, n);
    const int succeeded = n == 0 || symmetric_eigen(numbers_of(arrays[0], i, m * n), vectors, values, n,
                                                    vector_count > 0, scratch_at(arrays[4]));
    *integers_of(arrays[3], i, 1) = succeeded ? 0 : 1;
    if (succeeded) continue;
    fill_numbers(vectors, vector_count, not_a_number());
    fill_numbers(values, n, not_a_number());
  }
  return 0;
}

ROUTINE(hermitian_eigen_across) {
  (void)m;
  for (group g = first_group(arrays, arrays[4], option, count); g.left > 0; g = next_group(g))
    eigen_across(g, n, option);
  return 0;
}

/* The option is 0 for no vectors, 1 for n left ones, and 2 for all m. */
ROUTINE(singular_values) {
  const int64_t left_count = option == 0 ? 0 : option == 1 ? n : m;
  const int64_t right_size = option == 0 ? 0 : n * n;
  for (int64_t i = 0; i < count; ++i) {
    number* values = numbers_of(arrays[1], i, n);
    number* left = numbers_of(arrays[2], i, m * left_count);
    number* right = numbers_of(arrays[3], i, right_size);
    if (n == 0) {
      fill_numbers(left, m * left_count, 0);
      make_identity(padded_of(left, m, left_count, m));
    }
    const int succeeded = n == 0 || singular_decomposition(numbers_of(arrays[0], i, m * n), values, left,
                                                           right, m, n, left_count, scratch_at(arrays[5]));
    *integers_of(arrays[4], i, 1) = succeeded ? 0 : 1;
    if (succeeded) continue;
    fill_numbers(values, n, not_a_number());
    fill_numbers(left, m * left_count, not_a_number());
    fill_numbers(right, right_size, not_a_number());
  }
  return 0;
}
