// The primitives that only move elements. Each is a walk over a box of indices under two sets of strides.
#include "interpreter/arrays.hpp"
#include "interpreter/elementwise.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::interpreter {
namespace {

/// Index `i` is element `offset + i*strides`.
struct Layout {
  Dims strides;
  int64_t offset = 0;
};

Layout dense(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (int k = static_cast<int>(dims.size()) - 2; k >= 0; --k) strides[k] = strides[k + 1] * dims[k + 1];
  return {strides};
}

/// Calls `visit` with the place of each index below `dims` under both layouts, in row-major order.
template <class Visit>
void walk(const Dims& dims, const Layout& a, const Layout& b, const Visit& visit) {
  Dims index(dims.size(), 0);
  int64_t i = a.offset;
  int64_t j = b.offset;
  for (int64_t left = element_count(dims); left > 0; --left) {
    visit(i, j);
    for (int k = static_cast<int>(dims.size()) - 1; k >= 0; --k) {
      i += a.strides[k];
      j += b.strides[k];
      if (++index[k] < dims[k]) break;
      i -= a.strides[k] * dims[k];
      j -= b.strides[k] * dims[k];
      index[k] = 0;
    }
  }
}

void copy(const Dims& dims, const Tensor& from, const Layout& source, Tensor& to, const Layout& target) {
  const auto as = [&]<class Bits>(Bits /*kind*/) {
    walk(dims, source, target, [&](int64_t i, int64_t j) { to.store(j, from.load<Bits>(i)); });
  };
  switch (byte_width(from.type())) {
    case 1: return as(uint8_t{});
    case 2: return as(uint16_t{});
    case 4: return as(uint32_t{});
    default: walk(dims, source, target, [&](int64_t i, int64_t j) { copy_element(from, i, to, j); });
  }
}

Tensor read(const Tensor& x, const Layout& layout, const Dims& dims) {
  Tensor result(x.type(), dims);
  copy(dims, x, layout, result, dense(dims));
  return result;
}

struct Placement {
  Layout layout;
  bool was_moved = false;
};

/// Where window `number` lies in `x`, once its starts are clamped.
Placement place_window(const Tensor& x, const ir::Axes& axes, const std::vector<Tensor>& starts,
                       int64_t number, const Dims& window) {
  Placement placement{dense(x.dims())};
  for (int k = 0; k < axes.size(); ++k) {
    int64_t start = starts[k].integer_at(number);
    if (start < 0 && is_unsigned(starts[k].type())) start = INT64_MAX;
    const int64_t last = x.dims()[axes[k]] - window[axes[k]];
    FERRULE_CHECK(last >= 0);
    placement.was_moved |= start < 0 || start > last;
    placement.layout.offset += std::clamp<int64_t>(start, 0, last) * placement.layout.strides[axes[k]];
  }
  return placement;
}

}  // namespace

void copy_element(const Tensor& from, int64_t i, Tensor& to, int64_t j) {
  const int64_t width = byte_width(from.type());
  std::memcpy(to.mutable_data() + j * width, from.data() + i * width, width);
}

Tensor filled(const Tensor& scalar, const Dims& dims) { return read(scalar, {Dims(dims.size(), 0)}, dims); }

Tensor iota(const ir::Iota& op) {
  Tensor result(op.type.element, ir::to_dims(op.type.shape));
  Layout along{Dims(result.rank(), 0)};
  along.strides[op.axis] = 1;
  walk(result.dims(), along, dense(result.dims()), [&](int64_t i, int64_t j) { result.set_integer(j, i); });
  return result;
}

Tensor select(const Tensor& condition, const Tensor& if_true, const Tensor& if_false) {
  Tensor result(if_true.type(), if_true.dims());
  for (int64_t i = 0; i < result.count(); ++i) {
    copy_element(condition.integer_at(i) != 0 ? if_true : if_false, i, result, i);
  }
  return result;
}

Tensor broadcast(const ir::Broadcast& op, const Tensor& x) {
  const Layout own = dense(x.dims());
  Layout layout{Dims(op.shape.size(), 0)};
  for (int k = 0; k < x.rank(); ++k) layout.strides[op.axes[k]] = x.dims()[k] == 1 ? 0 : own.strides[k];
  return read(x, layout, ir::to_dims(op.shape));
}

Tensor transpose(const Tensor& x, const ir::Axes& permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  return read(x, {pick(dense(x.dims()).strides, permutation)}, pick(x.dims(), permutation));
}

Tensor slice(const ir::Slice& op, const Tensor& x) {
  const Dims dims = ir::to_dims(op.shape);
  if (contains(dims, 0)) return {x.type(), dims};
  Layout layout = dense(x.dims());
  for (int k = 0; k < x.rank(); ++k) {
    const int64_t first = op.starts[k].constant();
    const int64_t last = first + (dims[k] - 1) * op.strides[k];
    FERRULE_CHECK(std::min(first, last) >= 0 && std::max(first, last) < x.dims()[k]);
    layout.offset += first * layout.strides[k];
    layout.strides[k] *= dims[k] == 1 ? 0 : op.strides[k];
  }
  return read(x, layout, dims);
}

Tensor pad(const ir::Pad& op, const Tensor& x, const Tensor& fill, const Dims& dims) {
  Tensor result = filled(fill, dims);
  Layout source = dense(x.dims());
  Layout target = dense(dims);
  Dims kept(x.rank());
  for (int k = 0; k < x.rank(); ++k) {
    const int64_t low = op.low[k].constant();
    const int64_t step = op.interior[k] + 1;
    const int64_t first = ceil_div(std::max<int64_t>(-low, 0), step);
    const int64_t end = std::min(ceil_div(std::max<int64_t>(dims[k] - low, 0), step), x.dims()[k]);
    kept[k] = std::max<int64_t>(end - first, 0);
    if (kept[k] == 0) return result;
    source.offset += first * source.strides[k];
    target.offset += (low + first * step) * target.strides[k];
    target.strides[k] *= kept[k] == 1 ? 0 : step;
  }
  copy(kept, x, source, result, target);
  return result;
}

Tensor concat(const ir::Concat& op, const std::vector<Tensor>& pieces, const Dims& dims) {
  Tensor result(pieces[0].type(), dims);
  Layout target = dense(dims);
  for (const Tensor& piece : pieces) {
    copy(piece.dims(), piece, dense(piece.dims()), result, target);
    target.offset += piece.dims()[op.axis] * target.strides[op.axis];
  }
  return result;
}

Tensor windows(const ir::Windows& op, const Tensor& x, const Dims& dims) {
  if (contains(dims, 0)) return {x.type(), dims};
  Layout layout = dense(x.dims());
  for (int k = 0; k < op.axes.size(); ++k) {  // A step that is never taken may be of any length.
    layout.strides.push_back(dims[x.rank() + k] == 1 ? 0 : layout.strides[op.axes[k]] * op.dilations[k]);
    layout.strides[op.axes[k]] *= dims[op.axes[k]] == 1 ? 0 : op.strides[k];
  }
  return read(x, layout, dims);
}

Tensor gather(const ir::Gather& op, const Tensor& x, const std::vector<Tensor>& starts, const Dims& dims) {
  Tensor result(x.type(), dims);
  const Dims window = ir::to_dims(op.window);
  Layout target = dense(window);
  for (int64_t number = 0; target.offset < result.count(); ++number) {
    copy(window, x, place_window(x, op.axes, starts, number, window).layout, result, target);
    target.offset += element_count(window);
  }
  return result;
}

Tensor scatter(const ir::Scatter& op, Tensor x, const Tensor& updates, const std::vector<Tensor>& starts) {
  if (!x.is_sole_owner()) x = Tensor::from_bytes(x.type(), x.dims(), x.data());
  const Dims window = subrange(updates.dims(), updates.rank() - x.rank());
  Layout source = dense(window);
  for (int64_t number = 0; source.offset < updates.count(); ++number) {
    const Placement target = place_window(x, op.axes, starts, number, window);
    if (!target.was_moved || op.out_of_range == ir::OutOfRange::Clamp) {
      walk(window, source, target.layout, [&](int64_t i, int64_t j) {
        op.combine ? combine(*op.combine, x, j, updates, i, x, j) : copy_element(updates, i, x, j);
      });
    }
    source.offset += element_count(window);
  }
  return x;
}

}  // namespace ferrule::interpreter
