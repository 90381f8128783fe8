/* The routines of `ir::Routine` for one type of element, which the build chooses by FERRULE_REAL_BYTES and
 * FERRULE_COMPLEX. `arrays` are the operands, the results and the scratch, as src/ir/routines.cpp lists them;
 * an empty one may be null. ../dense/ has faster routines for real matrices. */
#include "eigenvectors.h"
#include "elimination.h"

#if FERRULE_COMPLEX && FERRULE_REAL_BYTES == 4
#define TYPED(name) name##_c64
#elif FERRULE_COMPLEX
#define TYPED(name) name##_c128
#elif FERRULE_REAL_BYTES == 4
#define TYPED(name) name##_f32
#else
#define TYPED(name) name##_f64
#endif

/* The head of a routine. It solves one problem of `m` rows and `n` columns. */
#define ROUTINE(name)                                                                             \
  FERRULE_CALLED int64_t TYPED(ferrule_routine_##name)(void* const* arrays, int64_t m, int64_t n, \
                                                       int64_t option)

#if FERRULE_COMPLEX
ROUTINE(cholesky) {
  (void)option;
  cholesky(copied(arrays[0], arrays[1], m, n));
  return 0;
}

ROUTINE(lu) {
  (void)option;
  lu(copied(arrays[0], arrays[1], m, n), (int32_t*)arrays[2], (int32_t*)arrays[3]);
  return 0;
}

/* The option says that the diagonal is all ones. */
ROUTINE(triangular_solve) {
  triangular_solve(matrix_of(arrays[0], m, m), option != 0, copied(arrays[1], arrays[2], m, n));
  return 0;
}

ROUTINE(qr) {
  (void)option;
  qr(copied(arrays[0], arrays[1], m, n), (scalar*)arrays[2]);
  return 0;
}
#endif

ROUTINE(tridiagonal_solve) {
  (void)option;
  int32_t* const info = (int32_t*)arrays[5];
  *info = 0;
  if (m == 0) return 0;
  scalar* const diagonal = (scalar*)arrays[6];
  scalar* const above = diagonal + m;
  copy(m, (const scalar*)arrays[1], diagonal);
  copy(m, (const scalar*)arrays[2], above);
  const matrix x = copied(arrays[3], arrays[4], m, n);
  *info = tridiagonal_solve((const scalar*)arrays[0], diagonal, above, above + m, x);
  return 0;
}

ROUTINE(pivoted_qr) {
  (void)option;
  const matrix a = copied(arrays[0], arrays[2], m, n);
  pivoted_qr(a, (const int32_t*)arrays[1], (int32_t*)arrays[3], (scalar*)arrays[4]);
  return 0;
}

ROUTINE(hessenberg) {
  (void)option;
  reduce_to_hessenberg(copied(arrays[0], arrays[1], m, n), (scalar*)arrays[2], (scalar*)arrays[3]);
  return 0;
}

ROUTINE(tridiagonal) {
  (void)option;
  const matrix a = copied(arrays[0], arrays[1], m, n);
  reduce_to_tridiagonal(a, (real*)arrays[2], (real*)arrays[3], (scalar*)arrays[4], (scalar*)arrays[5]);
  return 0;
}

/* An odd option asks for the values alone. */
ROUTINE(hermitian_eigen) {
  const matrix vectors = matrix_of(arrays[1], option & 1 ? 0 : n, n);
  *(int32_t*)arrays[3] = !hermitian_eigen(copied(arrays[0], arrays[4], m, n), (real*)arrays[2], vectors);
  return 0;
}

/* The option is 0 for no vectors, 1 for n left ones, and 2 for all m. */
ROUTINE(singular_values) {
  const matrix u = matrix_of(arrays[2], option > 0 ? m : 0, option == 2 ? m : n);
  const matrix v = matrix_of(arrays[3], option > 0 ? n : 0, n);
  *(int32_t*)arrays[4] = !singular_values(copied(arrays[0], arrays[5], m, n), (real*)arrays[1], u, v);
  return 0;
}

ROUTINE(schur) {
  (void)option;
  const matrix h = copied(arrays[0], arrays[1], m, n);
  *(int32_t*)arrays[4] =
      !schur(h, matrix_of(arrays[2], n, n), (complex_number*)arrays[3], (scalar*)arrays[5]);
  return 0;
}

/* Bit 0 of the option asks for right eigenvectors, and bit 1 for left ones. */
ROUTINE(general_eigen) {
  complex_number* const vectors[] = {option & 1 ? (complex_number*)arrays[3] : 0,
                                     option & 2 ? (complex_number*)arrays[2] : 0};
  const matrix h = copied(arrays[0], arrays[5], m, n);
  *(int32_t*)arrays[4] = !general_eigen(h, (complex_number*)arrays[1], vectors, (complex_number*)arrays[6]);
  return 0;
}
