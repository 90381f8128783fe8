// Finds the keys that a sort's comparator compares.
#pragma once

#include "library/ordering.hpp"

namespace ferrule::library {

/// Given an array of elements of each operand, twice, says where the first must come before the second.
using Comparator = std::function<ir::Value(const ir::Values& first, const ir::Values& second)>;

/// The keys by which `precedes` orders `operands`, if it compares one function of each side's elements, and
/// at a tie perhaps others; or else none. A plain comparison gives NaN no place, so NaN then comes last.
std::vector<SortKey> keys_of(const ir::Values& operands, const Comparator& precedes);

}  // namespace ferrule::library
