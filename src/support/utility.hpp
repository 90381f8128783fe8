#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

namespace ferrule {

/// Joins lambdas into one visitor for std::visit.
template <class... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};
template <class... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

template <class Range, class Item>
bool contains(const Range& range, const Item& item) {
  return std::find(range.begin(), range.end(), item) != range.end();
}

/// `function(item)` for each item, in order.
template <class Range, class Function>
auto map_each(const Range& range, const Function& function) {
  std::vector<std::decay_t<decltype(function(*range.begin()))>> results;
  results.reserve(range.size());
  for (const auto& item : range) results.push_back(function(item));
  return results;
}

template <class Item>
std::vector<Item> joined(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The items at `positions`, in that order.
template <class Item>
std::vector<Item> pick(const std::vector<Item>& items, const std::vector<int>& positions) {
  return map_each(positions, [&](int position) { return items.at(position); });
}

/// The items from `begin` up to `end`, or up to the last.
template <class Item>
std::vector<Item> subrange(const std::vector<Item>& items, size_t begin, size_t end = SIZE_MAX) {
  end = std::min(end, items.size());
  return {items.begin() + std::min(begin, end), items.begin() + end};
}

inline size_t hash_combine(size_t seed, size_t value) {
  return (seed ^ (value + 0x9e3779b97f4a7c15U + (seed >> 29))) * 0xff51afd7ed558ccdU;
}

/// For a non-negative `value` and a positive `step`.
constexpr int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }

}  // namespace ferrule
