/* A call from CasADi, which may leave out an input to mean zeros, and an output that it does not want. */
#include "ferrule/abi.h"
#include "portable.h"

/* `sparsities` has those of CasADi's inputs, then of its outputs. `arguments` and `results` have room for
 * twice their number, and `work` for every array and the workspace. */
FERRULE_CALLED int ferrule_call_from_casadi(const ferrule_library_info* library, int index,
                                            const int64_t* const* sparsities, int input_count,
                                            int output_count, const double** arguments, double** results,
                                            double* work) {
  const ferrule_function_info* function = library->functions[index];
  const double** inputs = arguments + input_count;
  double** outputs = results + output_count;
  for (int i = 0, next_input = 0, next_output = 0; i < input_count + output_count; ++i) {
    const int64_t entries = sparsities[i][2 + sparsities[i][1]];
    if (entries == 0) continue;
    if (i >= input_count) {
      outputs[next_output++] = results[i - input_count] != NULL ? results[i - input_count] : work;
    } else if (arguments[i] != NULL) {
      inputs[next_input++] = arguments[i];
    } else {
      for (int64_t k = 0; k < entries; ++k) work[k] = 0;
      inputs[next_input++] = work;
    }
    work += entries;
  }
  ferrule_context context;
  ferrule_context_init(&context, work, (size_t)function->workspace_bytes(NULL));
  return function->call(&context, NULL, (const void* const*)inputs, (void* const*)outputs);
}
