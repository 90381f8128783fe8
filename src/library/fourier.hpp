// Discrete Fourier transforms over the last `axis_count` axes, of any length, in O(n log n). As in
// NumPy, the inverses divide by the number of elements.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

ir::Value fft(ir::Value z, int axis_count);
ir::Value inverse_fft(ir::Value z, int axis_count);
/// Of real numbers. It keeps the `n/2 + 1` frequencies of the last axis that decide the others.
ir::Value real_fft(ir::Value x, int axis_count);
/// Gives `length` real numbers along the last axis.
ir::Value inverse_real_fft(ir::Value z, int axis_count, const ir::Size& length);

}  // namespace ferrule::library
