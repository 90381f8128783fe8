#include "interpreter/routines.hpp"

#include "ir/routines.hpp"
#include "ir/vector_routines.hpp"
#include "support/utility.hpp"

namespace ferrule::interpreter {
namespace {

#define FERRULE_COMPLEX_TYPES(X, name) X(name##_c64) X(name##_c128)
#define FERRULE_EACH_TYPE(X, name) X(name##_f32) X(name##_f64) FERRULE_COMPLEX_TYPES(X, name)
#define FERRULE_EACH_PLAIN_ROUTINE(X)        \
  X(order_i32)                               \
  X(order_f32)                               \
  X(true_positions_bool)                     \
  X(suppress_f32)                            \
  X(suppress_f64)                            \
  FERRULE_COMPLEX_TYPES(X, cholesky)         \
  FERRULE_COMPLEX_TYPES(X, lu)               \
  FERRULE_COMPLEX_TYPES(X, triangular_solve) \
  FERRULE_COMPLEX_TYPES(X, qr)               \
  FERRULE_EACH_TYPE(X, tridiagonal_solve)    \
  FERRULE_EACH_TYPE(X, pivoted_qr)           \
  FERRULE_EACH_TYPE(X, hessenberg)           \
  FERRULE_EACH_TYPE(X, tridiagonal)          \
  FERRULE_EACH_TYPE(X, hermitian_eigen)      \
  FERRULE_EACH_TYPE(X, singular_values)      \
  FERRULE_EACH_TYPE(X, schur)                \
  FERRULE_EACH_TYPE(X, general_eigen)

#define FERRULE_BOTH_TYPES(X, name) X(name##_f32_v0) X(name##_f64_v0)
#define FERRULE_EACH_VECTOR_ROUTINE(X)            \
  FERRULE_BOTH_TYPES(X, cholesky)                 \
  FERRULE_BOTH_TYPES(X, cholesky_across)          \
  FERRULE_BOTH_TYPES(X, lu)                       \
  FERRULE_BOTH_TYPES(X, lu_across)                \
  FERRULE_BOTH_TYPES(X, triangular_solve)         \
  FERRULE_BOTH_TYPES(X, triangular_solve_across)  \
  FERRULE_BOTH_TYPES(X, tridiagonal_solve_across) \
  FERRULE_BOTH_TYPES(X, qr)                       \
  FERRULE_BOTH_TYPES(X, reflection_product)       \
  FERRULE_BOTH_TYPES(X, hermitian_eigen_across)   \
  FERRULE_BOTH_TYPES(X, fourier)

using PlainRoutine = int64_t(void* const* arrays, int64_t m, int64_t n, int64_t option);
using VectorRoutine = int64_t(void* const* arrays, int64_t m, int64_t n, int64_t option, int64_t count);

}  // namespace

#define FERRULE_DECLARE_PLAIN(symbol) extern "C" PlainRoutine ferrule_routine_##symbol;
#define FERRULE_DECLARE_VECTOR(symbol) extern "C" VectorRoutine ferrule_routine_##symbol;
FERRULE_EACH_PLAIN_ROUTINE(FERRULE_DECLARE_PLAIN)
FERRULE_EACH_VECTOR_ROUTINE(FERRULE_DECLARE_VECTOR)

#define FERRULE_NAME(symbol) {#symbol, ferrule_routine_##symbol},

static void run(const ir::Routine& op, const ir::VectorCall& call, const std::vector<Tensor>& arrays) {
  static const std::map<std::string, VectorRoutine*> kByName{FERRULE_EACH_VECTOR_ROUTINE(FERRULE_NAME)};
  const Tensor scratch(ElementType::U8, {call.scratch_bytes.constant()});
  const auto addresses =
      map_each(joined(arrays, {scratch}), [](Tensor x) -> void* { return x.mutable_data(); });
  kByName.at(call.symbol)(addresses.data(), op.rows.constant(), op.columns.constant(), call.option,
                          arrays[0].dims()[0]);
}

std::vector<Tensor> routine(const ir::Routine& op, const std::vector<Tensor>& operands) {
  const ir::RoutineForm form = form_of(op);
  const int64_t batch = operands[0].dims()[0];
  const auto allocate = [&](const std::vector<ir::Type>& types, int64_t count) {
    return map_each(
        types, [&](const ir::Type& type) { return Tensor(type.element, {count, type.shape[0].constant()}); });
  };
  // The copies are aligned, which a mapped file's arrays need not be.
  const auto inputs =
      map_each(operands, [](const Tensor& x) { return Tensor::from_bytes(x.type(), x.dims(), x.data()); });
  const std::vector<Tensor> results = allocate(form.results, batch);
  if (const auto call = vector_call(op, 0, false)) {
    run(op, *call, joined(inputs, results));
    return results;
  }
  static const std::map<std::string, PlainRoutine*> kByName{FERRULE_EACH_PLAIN_ROUTINE(FERRULE_NAME)};
  const std::vector<Tensor> arrays = joined(joined(inputs, results), allocate(form.scratch, 1));
  for (int64_t problem = 0; problem < batch; ++problem) {
    const auto addresses = map_each(arrays, [&](Tensor array) -> void* {
      return array.mutable_data() + problem % array.dims()[0] * array.dims()[1] * byte_width(array.type());
    });
    kByName.at(symbol_of(op))(addresses.data(), op.rows.constant(), op.columns.constant(), op.option);
  }
  return results;
}

}  // namespace ferrule::interpreter
