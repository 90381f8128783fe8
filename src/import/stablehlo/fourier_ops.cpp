#include "import/stablehlo/site.hpp"
#include "library/fourier.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

Value lower_fft(Site& site) {
  const std::string kind = site.text("fft_type");
  const Dims lengths = site.integers("fft_length");
  const int count = static_cast<int>(lengths.size());
  Value x = site.operand(0);
  if (count == 0 || count > x.rank()) fail("it needs from 1 to {} lengths, not {}", x.rank(), count);
  Shape shape = joined(subrange(x.shape(), 0, x.rank() - count), to_shape(lengths));
  if (kind == "IRFFT") shape.back() = lengths.back() == 0 ? x.shape().back() : lengths.back() / 2 + 1;
  x = with_shape(x, shape);
  if (kind == "FFT") return library::fft(x, count);
  if (kind == "IFFT") return library::inverse_fft(x, count);
  if (kind == "RFFT") return library::real_fft(x, count);
  if (kind == "IRFFT") return library::inverse_real_fft(x, count, lengths.back());
  fail("'{}' is no kind of Fourier transform", kind);
}

}  // namespace

void add_fourier_ops(OpTable& table) { table.ops["fft"] = single(lower_fft); }

}  // namespace ferrule::import::stablehlo
