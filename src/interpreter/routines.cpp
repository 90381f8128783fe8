#include "interpreter/routines.hpp"

#include "../../runtime/linear_algebra/routines.hpp"
#include "../../runtime/selection.h"
#include "ir/routines.hpp"
#include "ir/vector_routines.hpp"
#include "support/utility.hpp"

namespace ferrule::runtime {
namespace {

template <int64_t (*kRoutine)(void* const*, int64_t, int64_t, int64_t)>
void in_c(const Call& call) {
  kRoutine(call.arrays, call.m, call.n, call.option);
}

#define FERRULE_LIST(name, suffix, Type) {#name "_" #suffix, name<Type>},
const std::map<std::string, void (*)(const Call&)> kRoutines{
    {"order_i32", in_c<ferrule_routine_order_i32>},
    {"order_f32", in_c<ferrule_routine_order_f32>},
    {"true_positions_bool", in_c<ferrule_routine_true_positions_bool>},
    {"suppress_f32", in_c<ferrule_routine_suppress_f32>},
    {"suppress_f64", in_c<ferrule_routine_suppress_f64>},
    FERRULE_EACH_ROUTINE(FERRULE_LIST)};

}  // namespace
}  // namespace ferrule::runtime

namespace ferrule::interpreter {
namespace {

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

using VectorRoutine = int64_t(void* const* arrays, int64_t m, int64_t n, int64_t option, int64_t count);

}  // namespace

#define FERRULE_DECLARE(symbol) extern "C" VectorRoutine ferrule_routine_##symbol;
FERRULE_EACH_VECTOR_ROUTINE(FERRULE_DECLARE)

static void run(const ir::Routine& op, const ir::VectorCall& call, const std::vector<Tensor>& arrays) {
#define FERRULE_NAME(symbol) {#symbol, ferrule_routine_##symbol},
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
  const std::vector<Tensor> arrays = joined(joined(inputs, results), allocate(form.scratch, 1));
  for (int64_t problem = 0; problem < batch; ++problem) {
    const auto addresses = map_each(arrays, [&](Tensor array) -> void* {
      return array.mutable_data() + problem % array.dims()[0] * array.dims()[1] * byte_width(array.type());
    });
    runtime::kRoutines.at(symbol_of(op))(
        {addresses.data(), op.rows.constant(), op.columns.constant(), op.option});
  }
  return results;
}

}  // namespace ferrule::interpreter
