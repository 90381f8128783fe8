// What is done at each position of some work, whatever loops lead there.
#pragma once

#include "lower/elements.hpp"

namespace ferrule::lower {

/// An element, or a vector of them.
struct Site {
  Index index;
  Lanes lanes;
  Regs totals;  ///< Of the work's anchors, there.
};
using Sites = std::vector<Site>;

/// All values at the first site, then all at the second, and so on.
Regs compute_sites(Elements& elements, const ir::Values& values, const Sites& sites,
                   const plan::Nodes& anchors);
/// Computes all values at all sites, and only then stores them, so an output may overwrite what it reads.
void store_sites(Elements& elements, const ir::Values& values, const std::vector<Place>& places,
                 const Sites& sites, const plan::Nodes& anchors = {});
/// Stores a work's results, at sites of its space.
void finish_sites(Elements& elements, const plan::Work& work, const std::vector<Place>& outputs, Sites sites);

/// The totals of a Fold before any term, and after one more.
Regs start_fold(Elements& elements, const ir::Node& fold);
Regs fold_term(Elements& elements, const ir::Node& fold, const Regs& totals, const Index& index,
               const Lanes& lanes);

/// Passes all sites of some space, a few at a time, to its argument.
using Cover = std::function<void(const std::function<void(const Sites&)>&)>;
/// Applies one window of a Scatter's updates to `place`, which holds its operand. With a `shared_axis`, only
/// the worker does so in whose part of that axis the window lies.
void update_window(Elements& elements, const ir::Node& scatter, const Place& place, const Index& batch,
                   const Cover& window, std::optional<int> shared_axis = std::nullopt,
                   bool is_atomic = false);

/// Straight scalar code for tiny work: a map, a Scatter or a Fold.
void write_out(Elements& elements, const plan::Work& work, const std::vector<Place>& outputs);

}  // namespace ferrule::lower
