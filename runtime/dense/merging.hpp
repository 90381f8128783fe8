// Diagonalises a band by dividing it: short pieces by QR steps, and then neighbours are merged, each pair by
// one secular equation and a product. One text serves a symmetric band and the singular values of an upper
// one.
#pragma once

#include "../linear_algebra/spectra.hpp"
#include "products.hpp"
#include "secular.hpp"

namespace ferrule::runtime {
namespace {

/// Puts `indices` in the order of increasing `values`.
OUT_OF_LINE void sort_indices(int32_t* indices, Index count, const number* values) {
  for (Index gap = count / 3 + 1;; gap = gap / 3 + 1) {
    for (Index i = gap; i < count; ++i) {
      const int32_t moved = indices[i];
      Index place = i;
      for (; place >= gap && values[indices[place - gap]] > values[moved]; place -= gap)
        indices[place] = indices[place - gap];
      indices[place] = moved;
    }
    if (gap == 1) return;
  }
}

struct Band {
  Index n;
  bool is_symmetric;
  number* values;  ///< The diagonal, and in the end the values, in no order.
  number* beside;
  /// These start as zeros. Where only values are wanted, `right` has two vectors of rows, which begin with
  /// the first and the last row of each piece, and `left` has no rows.
  Padded right;
  Padded left;
  bool has_ends_only;
};

/// A piece of an upper band that is not the last has a column more than it has rows. Its last row counts as
/// zeros until a merge takes that in, so its last value is 0.
inline bool diagonalize_leaf(const Band& band, Index first, Index end, Room room) {
  const Index count = end - first;
  number* d = band.values + first;
  number* e = room.take(count);
  copy(count - 1, band.beside + first, e);
  const Padded right =
      band.has_ends_only ? room.matrix(count, count) : block(band.right, first, first, count, count);
  const Padded left = band.left.rows == 0 ? Padded{e, 0, 0, 0} : block(band.left, first, first, count, count);
  right.set_identity();
  left.set_identity();
  bool converged = false;
  if (band.is_symmetric) {
    if (first > 0) d[0] -= magnitude(band.beside[first - 1]);
    if (end < band.n) d[count - 1] -= magnitude(band.beside[end - 1]);
    converged = diagonalize_tridiagonal(count, d, e, right);
  } else {
    if (end < band.n) d[count - 1] = 0;
    converged = diagonalize_bidiagonal(count, d, e, left, right);
    for (Index k = 0; k < count; ++k) {
      if (d[k] < 0) scale(count, number{-1}, right.at(0, k));
      d[k] = magnitude(d[k]);
    }
  }
  for (Index k = 0; k < count && band.has_ends_only; ++k) {
    band.right(0, first + k) = right(0, k);
    band.right(kLanes, first + k) = right(count - 1, k);
  }
  return converged;
}

/// Of two neighbouring pieces. Columns count from the start of the first.
class Merge {
 public:
  /// `last_diagonal` is what the first piece of an upper band left out.
  Merge(const Band& band, Index first, Index middle, Index end, number last_diagonal, Room room)
      : band_(band),
        room_(room),
        split_(middle - first),
        count_(end - first),
        top_rows_(band.has_ends_only ? kLanes : split_),
        right_(band.has_ends_only ? block(band.right, 0, first, 2 * kLanes, count_)
                                  : block(band.right, first, first, count_, count_)),
        left_(band.left.rows == 0 ? band.left : block(band.left, first, first, count_, count_)),
        d_(band.values + first),
        z_(room_.take(count_)),
        halves_(room_.take<unsigned char>(count_)),
        kept_(room_.take<int32_t>(count_)),
        places_(room_.take<int32_t>(count_)) {
    const number coupling = band.beside[middle - 1];
    const number above = band.is_symmetric ? root(magnitude(coupling)) : last_diagonal;
    const number below = band.is_symmetric ? with_sign_of(above, coupling) : coupling;
    for (Index j = 0; j < count_; ++j) {
      const bool is_top = j < split_;
      number& entry = right_(band.has_ends_only ? (is_top ? kLanes : 0) : (is_top ? split_ - 1 : split_), j);
      z_[j] = entry * (is_top ? above : below);
      halves_[j] = is_top ? kTop : kBottom;
      if (band.has_ends_only) entry = 0;
    }
    // Of the two columns with no value, one can be turned out of the row that joins the pieces.
    if (!band.is_symmetric && end < band.n) turn(split_ - 1, --count_, false);
  }

  bool run() {
    const double unit = deflate();
    if (kept_count_ == 0) return true;
    const Index k = kept_count_;
    const auto doubles = [&] { return room_.take<double>(k); };
    const Secular secular{k, !band_.is_symmetric, doubles(), doubles(), doubles(), doubles()};
    for (Index i = 0; i < k; ++i) {
      const double weight = static_cast<double>(z_[kept_[i]]) / unit * z_[kept_[i]];
      secular.poles[i] = d_[kept_[i]] / unit;
      secular.weights[i] = band_.is_symmetric ? weight : weight / unit;
    }
    if (!find_all_roots(secular)) return false;
    arrange_columns();
    if (!band_.has_ends_only || count_ < band_.n) update_vectors(secular, unit);
    for (Index j = k; j < count_; ++j) z_[j] = d_[places_[j]];
    for (Index j = 0; j < count_; ++j) d_[j] = j < k ? static_cast<number>(secular.value(j) * unit) : z_[j];
    return true;
  }

 private:
  /// The halves of a column that are not zeros.
  enum : unsigned char { kTop = 1, kBottom = 2, kBoth = 3 };

  /// Moves the weight of the column `from` to the column `to`. Returns the sine.
  number turn(Index to, Index from, bool turns_left) {
    const Rotation<number> rotation(z_[to], z_[from]);
    rotation.apply(right_, to, from);
    if (turns_left && left_.rows > 0) rotation.apply(left_, to, from);
    z_[to] = rotation.length;
    z_[from] = 0;
    halves_[to] |= halves_[from];
    return rotation.s;
  }

  /// Sets aside, at the end of `places_`, the columns that are already converged: those with too little
  /// weight, and one of any two whose values are too close. Returns a power of 2 near the norm.
  double deflate() {
    const number weight = norm(count_, z_);
    const number largest = larger(largest_part(count_, d_), band_.is_symmetric ? weight * weight : weight);
    const number tolerance = 2 * kEpsilon<number> * largest;
    if (!(largest > kTiny<number>)) return 1;
    const Index empty = band_.is_symmetric ? -1 : split_ - 1;  // Its pole is 0, and it always stays.
    for (Index j = 0; j < count_; ++j) kept_[j] = static_cast<int32_t>(j);
    if (empty >= 0) d_[empty] = -1;
    sort_indices(kept_, count_, d_);
    Index aside = count_;
    for (Index i = 0; i < count_; ++i) {
      const int32_t j = kept_[i];
      if (j != empty && magnitude(z_[j]) * (band_.is_symmetric ? weight : 1) <= tolerance) {
        places_[--aside] = j;
        continue;
      }
      const int32_t before = kept_count_ > 0 ? kept_[kept_count_ - 1] : -1;
      if (before >= 0 && before != empty && are_too_close(before, j, tolerance)) {
        const number apart = d_[j] - d_[before];
        const number sine = turn(j, before, true);
        d_[before] += apart * sine * sine;
        d_[j] -= apart * sine * sine;
        places_[--aside] = before;
        --kept_count_;
      }
      kept_[kept_count_++] = j;
    }
    if (empty >= 0) {
      d_[empty] = 0;
      if (kept_count_ > 1) {
        z_[empty] = with_sign_of(larger(magnitude(z_[empty]), tolerance / 2), z_[empty]);
        d_[kept_[1]] = larger(d_[kept_[1]], tolerance / 2);
      } else {
        finish_alone(empty);
      }
    }
    constexpr uint64_t kExponent = uint64_t{0x7ff} << 52;
    return __builtin_bit_cast(double, __builtin_bit_cast(uint64_t, static_cast<double>(largest)) & kExponent);
  }

  bool are_too_close(Index lower, Index upper, number tolerance) const {
    const number apart = d_[upper] - d_[lower];
    if (!band_.is_symmetric) return apart <= tolerance;
    const number ratio = magnitude(z_[lower] / z_[upper]);
    return apart <= tolerance * (ratio + 1 / ratio);
  }

  /// With no other column left, its weight is a singular value.
  void finish_alone(Index column) {
    d_[column] = magnitude(z_[column]);
    if (z_[column] < 0) scale(right_.rows, number{-1}, right_.at(0, column));
    kept_count_ = 0;
  }

  /// Lists the kept columns so that each half of the product reads one range of them.
  void arrange_columns() {
    Index next = 0;
    for (int half = kTop; half != 0; half = half == kTop ? kBoth : half == kBoth ? kBottom : 0) {
      if (half == kBoth) first_bottom_ = next;
      if (half == kBottom) top_end_ = next;
      for (Index i = 0; i < kept_count_; ++i) {
        if (halves_[kept_[i]] == half) places_[next++] = kept_[i];
      }
    }
  }

  void update_vectors(const Secular& secular, double unit) {
    const Index k = kept_count_;
    double* poles = room_.take<double>(k);
    double* z = room_.take<double>(k);
    double* work = room_.take<double>(k);
    double* factors = room_.take<double>(k);
    for (Index j = 0; j < rounded_up(k, kDoubles); ++j) {
      poles[j] = d_[places_[smaller(j, k - 1)]] / unit;
      z[j] = j < k ? z_[places_[j]] : 0;
    }
    fit_weights(secular, poles, z);
    const Padded mixture = room_.matrix(k, k);
    for (Index i = 0; i < k; ++i) {
      store(mixture.at(vector_start(k - 1), i), splat(0));
      factors[i] = make_vector(secular, i, poles, z, work, mixture.at(0, i));
    }
    mix(right_, mixture);
    if (left_.rows == 0) return;
    // A left vector is the matrix times the right one; the row of weights gives -1, by the secular equation.
    number* diagonal = room_.zeros(k, 1).data;
    Index empty = 0;
    for (Index j = 0; j < k; ++j) {
      diagonal[j] = static_cast<number>(poles[j]);
      if (places_[j] == split_ - 1) empty = j;
    }
    for (Index i = 0; i < k; ++i) {
      number* u = mixture.at(0, i);
      const double inverse = 1 / secular.value(i);
      for (Index j = 0; j < k; j += kLanes)
        store(u + j, load(u + j) * static_cast<number>(inverse) * load(diagonal + j));
      u[empty] = static_cast<number>(-factors[i] * inverse);
      const number factor = 1 / root(dot(u, u, k));
      for (Index j = 0; j < k; j += kLanes) store(u + j, load(u + j) * factor);
    }
    mix(left_, mixture);
  }

  [[gnu::noinline]] void mix(const Padded& vectors, const Padded& mixture) const {
    Room room = room_;
    const Index k = kept_count_;
    const Index bottom_rows = vectors.rows - top_rows_;
    const Padded old = room.matrix(vectors.rows, count_);
    for (Index j = 0; j < count_; ++j) copy_vectors(vectors.at(0, places_[j]), old.at(0, j), old.rows);
    for (Index j = k; j < count_; ++j) copy_vectors(old.at(0, j), vectors.at(0, j), old.rows);
    multiply(block(vectors, 0, 0, top_rows_, k), block(old, 0, 0, top_rows_, top_end_), view_of(mixture),
             kSets, room);
    multiply(block(vectors, top_rows_, 0, bottom_rows, k),
             block(old, top_rows_, first_bottom_, bottom_rows, k - first_bottom_),
             view_of(mixture).from(first_bottom_, 0), kSets, room);
  }

  const Band& band_;
  Room room_;
  Index split_;
  Index count_;
  Index top_rows_;
  Padded right_;
  Padded left_;
  number* d_;
  number* z_;
  unsigned char* halves_;
  int32_t* kept_;    ///< The columns in the secular equation, by increasing value.
  int32_t* places_;  ///< The same as the product takes them, and then the others.
  Index kept_count_ = 0;
  Index first_bottom_ = 0;
  Index top_end_ = 0;
};

/// Returns whether it converged.
OUT_OF_LINE bool diagonalize(const Band& band, Room room) {
  const Index leaves = (band.n + kLeafOrder - 1) / kLeafOrder;
  number* diagonal = room.take(band.n);
  copy(band.n, band.values, diagonal);
  for (Index first = 0; first < band.n; first += kLeafOrder) {
    if (!diagonalize_leaf(band, first, smaller(first + kLeafOrder, band.n), room)) return false;
  }
  int level = 0;
  while (Index{1} << level < leaves) ++level;
  for (; level > 0; --level) {
    const auto start = [&](Index piece) { return smaller((piece * leaves >> level) * kLeafOrder, band.n); };
    for (Index piece = 0; piece < Index{1} << level; piece += 2) {
      const Index middle = start(piece + 1);
      if (middle == start(piece) || middle == start(piece + 2)) continue;
      if (!Merge(band, start(piece), middle, start(piece + 2), diagonal[middle - 1], room).run())
        return false;
    }
  }
  return true;
}

}  // namespace
}  // namespace ferrule::runtime
