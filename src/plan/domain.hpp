// The space that a kernel's loops run over.
#pragma once

#include <functional>
#include <optional>

#include "plan/survey.hpp"

namespace ferrule::plan {

/// The part of its leading long axes that one call of a kernel covers: one position along some, and a range
/// of the next ones, taken as one. Its variables have the same names in every stage.
struct RowTile {
  ir::Shape fixed;
  ir::Shape tiled;
  int64_t rows;     ///< The most in one tile.
  int64_t quantum;  ///< Each tile begins at a multiple of this.

  Index position() const;  ///< Along `fixed`.
  Size quanta() const;     ///< Those before the tile.
  Size begin() const { return quanta() * quantum; }
  Size count() const;
  /// The extents that follow, of a value that the stage makes.
  ir::Shape row_of(const ir::Shape& shape) const;

  bool operator==(const RowTile&) const = default;
};

struct LoopAxis {
  Size variable;
  Size extent;
  int kind;  ///< Axes of different kinds, such as kept and reduced ones, are never merged.
};
using LoopAxes = std::vector<LoopAxis>;

ir::Shape extents_of(const LoopAxes& axes);
inline Size count_of(const LoopAxes& axes) { return element_count(extents_of(axes)); }

/// It begins as the axes of a tensor, then splits those that a reshape divides, and merges neighbours that
/// every access treats as one.
class Domain {
 public:
  /// `sample` does the work for one index.
  Domain(const Leaves& leaves, const ir::Shape& shape, const std::vector<int>& kinds,
         const std::optional<RowTile>& tile, const std::function<void(Surveyor&, const Index&)>& sample);

  const LoopAxes& axes() const { return axes_; }
  LoopAxes axes_of(int kind) const;
  /// The tensor's index, in terms of the loop axes.
  const Index& index() const { return index_; }
  const Survey& survey() const { return survey_; }
  LoopAxis new_axis(const Size& extent, int kind);

 private:
  void substitute(const ir::SizeBindings& replacements);
  bool split(size_t position);
  bool merge(size_t position);

  LoopAxes axes_;
  Index index_;
  Survey survey_;
  int axis_count_ = 0;
};

}  // namespace ferrule::plan
