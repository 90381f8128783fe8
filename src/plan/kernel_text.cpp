#include "plan/kernel_text.hpp"

#include <array>

#include "ir/residents.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using fmt::format;
using Lines = std::vector<std::string>;

std::string extents_text(const LoopAxes& axes) {
  return fmt::to_string(fmt::join(map_each(extents_of(axes), readable), " x "));
}

std::string lanes_text(int lanes) { return lanes == 1 ? "scalars" : format("vectors of {}", lanes); }

std::string text_of(const Nest& nest) {
  Lines parts;
  if (!nest.outer.empty()) parts.push_back("loops over " + extents_text(nest.outer));
  if (!nest.abreast.empty()) parts.push_back(format("{} abreast", fmt::join(nest.abreast, " x ")));
  if (nest.inner) {
    parts.push_back(format("{} along {}", lanes_text(nest.lanes), readable(nest.inner->extent)));
    if (nest.interleave > 1) parts.push_back(format("{} at a time", nest.interleave));
    if (nest.peeled) parts.emplace_back("the first and last apart");
    if (!nest.inner->extent.is_constant())
      parts.emplace_back(nest.masked_tail ? "a masked tail" : "a scalar tail");
  }
  if (!nest.unrolled.empty()) parts.push_back(extents_text(nest.unrolled) + " written out");
  if (nest.sharing == Nest::Sharing::Inner) parts.emplace_back("the vectors shared");
  if (nest.sharing == Nest::Sharing::Outer)
    parts.push_back(format("{} of the loops shared", nest.shared_axes));
  return parts.empty() ? "one element" : fmt::to_string(fmt::join(parts, ", "));
}

Lines lines_of(const MapLoops& loops, int /*workers*/) { return {text_of(loops.nest)}; }

Lines lines_of(const SquareLoops& loops, int /*workers*/) {
  return {format("squares of {0} x {0}, turned in registers: {1}", loops.lanes, text_of(loops.squares)),
          loops.overlap ? "the last squares overlap" : format("{} edges in scalars", loops.edges.size())};
}

Lines lines_of(const ScatterLoops& loops, int /*workers*/) {
  const std::string shared =
      loops.shared_axis ? format(", shared by their place on axis {}", *loops.shared_axis) : "";
  return {"windows: " + text_of(loops.batch) + shared, "in each: " + text_of(loops.window)};
}

Lines lines_of(const CumulativeLoops& loops, int /*workers*/) { return {"totals: " + text_of(loops.nest)}; }

Lines lines_of(const ReductionLoops& loops, int /*workers*/) {
  return {
      "totals: " + text_of(loops.kept),
      "terms: " + text_of(loops.terms) + (loops.block > 0 ? format(", in blocks of {}", loops.block) : "")};
}

Lines lines_of(const ProductLoops& p, int workers) {
  static constexpr std::array kSources{"read in place", "packed beforehand",
                                       "packed beforehand, widened block by block", "copied block by block",
                                       "copied and transposed block by block"};
  static constexpr std::array kShared{"panels", "lines of rows", "tiles of rows", "columns"};
  Lines lines{
      format("register tiles of {} x {} {}, over a result of {} by {}", p.height, p.width,
             lanes_text(p.lanes), extents_text(joined(p.lines.outer, {p.down})), readable(p.across.extent)),
      "sums over " + extents_text(p.summed) + (p.block > 0 ? format(", in blocks of {}", p.block) : ""),
      format("the {} operand is the panel, {}{}", p.panel == 0 ? "left" : "right",
             kSources.at(static_cast<size_t>(p.source)), p.fetches_ahead ? " and fetched ahead" : "")};
  if (p.short_dot) {
    lines.push_back(format("each lane takes {} terms at once, of {} by {}", p.fold(),
                           to_string(p.short_dot->left), to_string(p.short_dot->right)));
  }
  if (!p.panels.outer.empty()) lines.push_back(extents_text(p.panels.outer) + " panels");
  if (p.packing && p.packing->last_fold > p.fold())
    lines.push_back(format("the last column takes {} terms in each vector", p.packing->last_fold));
  if (p.lone_row_groups) lines.push_back(format("a lone row has tiles of 1 x {}", p.lone_row_groups->width));
  if (const int sums = p.splits.back().whole; sums > 1)
    lines.push_back(format("each total is {} sums", sums));
  if (p.rows_outermost) lines.emplace_back("rows are the outer loop");
  if (workers > 1) lines.push_back(format("{} are shared", kShared.at(static_cast<size_t>(p.shared))));
  return lines;
}

Lines lines_of(const RoutineLoop& loops, int /*workers*/) {
  if (loops.problems <= 1) return {fmt::format("a call of the runtime's {} for each problem", loops.symbol)};
  return {fmt::format("a call of the runtime's {} for each {} problems", loops.symbol, loops.problems)};
}

Lines lines_of(const PackingLoops& loops, int /*workers*/) {
  return {format("{} columns of {}", loops.packing.columns, loops.packing.lanes)};
}

std::string each_of(const LoopAxes& axes, std::string_view thing) {
  return axes.empty() ? format("the one {}", thing) : format("each of {} {}s", extents_text(axes), thing);
}

Lines lines_of(const ThreadMap& loops, int /*workers*/) {
  return {format("a thread for {}", each_of(loops.axes, "element"))};
}

Lines lines_of(const ThreadReduction& loops, int /*workers*/) {
  return {format("{} for {}",
                 loops.group == 1
                     ? "a thread"
                     : format("{} {}threads", loops.group, loops.is_group_adjacent ? "neighbouring " : ""),
                 each_of(loops.kept, "total")),
          "terms: " + extents_text(loops.terms) +
              (loops.block > 0 ? format(", in blocks of {}", loops.block) : "")};
}

Lines lines_of(const ThreadProduct& p, int /*workers*/) {
  Lines lines{format("register tiles of {} x {}, over a result of {} by {}", p.height, p.width,
                     readable(count_of(p.batch) * count_of(p.rows)), readable(count_of(p.columns))),
              "sums over " + extents_text(p.summed)};
  if (p.staging) {
    lines.push_back(format("shared tiles of {} x {}, {} terms at a time", p.staging->down * p.height,
                           p.staging->across * p.width, p.staging->depth));
  }
  if (p.run > 1) lines.push_back(format("columns in runs of {}", p.run));
  if (p.share > 0) lines.push_back(format("a thread for each {} terms", p.share));
  return lines;
}

Lines lines_of(const ThreadScatter& loops, int /*workers*/) {
  return {format("a thread for {}{}{}", each_of(loops.divided, "update"),
                 loops.ordered.empty() ? "" : ", and " + extents_text(loops.ordered) + " in order",
                 loops.is_atomic ? ", with atomics" : "")};
}

Lines lines_of(const ThreadCumulative& loops, int /*workers*/) {
  return {format("a {} for {}", loops.takes_block ? "block" : "thread", each_of(loops.lines, "line"))};
}

}  // namespace

std::string readable(const Size& size) {
  return to_string(size.substitute([](const ir::Atom& variable) -> std::optional<Size> {
    if (!is_index_variable(variable)) return std::nullopt;
    return Size::variable("$" + variable.name.substr(2), variable.first.constant(), variable.second);
  }));
}

std::string operations_of(const Work& work, const Accesses& reads) {
  std::unordered_set<ir::Value> leaves;
  for (const Access& read : reads) leaves.insert(read.value);
  std::vector<std::pair<std::string, int>> counts;
  std::unordered_set<const ir::Node*> seen;
  const std::function<void(ir::Value)> visit = [&](ir::Value value) {
    const ir::Node& node = *value.node;
    if (leaves.contains(value) || node.as<ir::Parameter>() || is_known_beforehand(value) ||
        is_empty(value.shape()) || !seen.insert(&node).second)
      return;
    std::ranges::for_each(node.operands, visit);
    if (node.as<ir::Broadcast>() || node.as<ir::Reshape>()) return;
    const auto* size = node.as<ir::SizeValue>();
    const std::string name = size ? readable(size->size) : std::string(name_of(node.op));
    auto known = std::ranges::find_if(counts, [&](const auto& count) { return count.first == name; });
    if (known == counts.end()) known = counts.insert(known, {name, 0});
    ++known->second;
  };
  std::ranges::for_each(work.written(), visit);
  const Lines names = map_each(counts, [](const auto& count) {
    return count.second > 1 ? format("{} x{}", count.first, count.second) : count.first;
  });
  if (!names.empty()) return fmt::to_string(fmt::join(names, ", "));
  ir::Value source = work.results[0];
  while (!leaves.contains(source) && (source.as<ir::Broadcast>() || source.as<ir::Reshape>()))
    source = source.operand(0);
  const auto* constant = source.as<ir::Constant>();
  return constant && constant->value.count() == 1 ? "fill with " + element_text(constant->value, 0) : "copy";
}

std::vector<std::string> describe(const Kernel& kernel) {
  const auto types = map_each(kernel.work.written(), [](ir::Value value) { return to_string(value.type()); });
  Lines lines = joined(
      {kernel.graph ? format("{} -> {}", operations_of(kernel.work, {}), fmt::join(types, ", ")) : "packing"},
      std::visit([&](const auto& loops) { return lines_of(loops, kernel.workers); }, kernel.loops));
  if (kernel.workers > 1 && !kernel.is_for_gpu()) {
    lines.push_back(
        format("on {} threads{}", kernel.workers,
               provably_at_most(0, kernel.surplus) ? "" : " where " + readable(kernel.surplus) + " >= 0"));
  }
  return lines;
}

}  // namespace ferrule::plan
