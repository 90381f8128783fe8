#include "plan/draft.hpp"

#include "plan/cpu/choices.hpp"
#include "plan/device/choices.hpp"
#include "plan/profile.hpp"
#include "plan/tuning.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using namespace ir;

bool is_fixed(Value start) {
  while (is_plain_view(*start.node)) start = start.operand(0);
  return start.as<Constant>() || start.as<Iota>();
}

/// Whether each element of the node lies at a fixed offset in this operand.
bool has_fixed_offsets(const Node& node, int operand) {
  if (node.as<Gather>() && operand == 0) return std::ranges::all_of(subrange(node.operands, 1), is_fixed);
  if (const auto* op = node.as<Slice>(); op && !is_static(op->starts)) return false;
  if (const auto* op = node.as<Pad>(); op && !is_static(op->low)) return false;
  return is_static(node.operands[operand].shape());
}

/// Finds the leaves under some scalar code, and about how long that code is.
class ScalarReader {
 public:
  ScalarReader(Draft& draft, target::Cost& code) : draft_(draft), code_(code) {}

  void visit(Value value, bool is_direct) {
    if (is_empty(value.shape()) || draft_.leaves.sizes.contains(value)) return;
    const auto [seen, is_new] = seen_.try_emplace(value, Seen{is_direct});
    if (!is_new && (is_direct || !seen->second.is_direct)) return;
    seen->second.is_direct = is_direct;
    if (const auto place = draft_.leaves.places.find(value); place != draft_.leaves.places.end()) {
      if (is_new) add_read(value, place->second);
    } else if (is_known_beforehand(value)) {
      if (is_new && (value.as<Weight>() || element_count(value.shape()) != 1))
        add_read(value, Place::dense(draft_.buffer_of_known(value), value.shape()));
    } else if (!value.as<Parameter>()) {  // That would be a Fold's.
      visit_operands(*value.node, is_direct, is_new);
    }
  }

  Accesses take() {
    for (Access& read : reads_) read.is_direct = seen_.at(read.value).is_direct;
    return std::move(reads_);
  }

 private:
  struct Seen {
    bool is_direct;
  };

  static double copies(const Shape& shape) {
    return std::min<double>(typical(element_count(shape)), tuning::kTinyElements);
  }

  void add_read(Value value, const Place& place) {
    reads_.push_back({value, place});
    if (!value.as<Constant>()) code_ += target::kAccess * std::min(copies(value.shape()), 2.0);
  }

  void visit_operands(const Node& node, bool is_direct, bool is_new) {
    const bool has_terms = node.as<Reduce>() || node.as<Dot>() || node.as<Fold>();
    const Shape& shape = node.as<Scatter>() ? node.operands[1].shape() : node.types[0].shape;
    const double count = copies(shape) * (has_terms ? copies(reduced_extents(node)) : 1);
    if (is_new && !node.as<Concat>()) code_ += count * target::cost_of(node);
    for (int i = node.as<Scatter>() ? 1 : 0; i < node.operands.size(); ++i)
      visit(node.operands[i], is_direct && has_fixed_offsets(node, i));
    for (const Region* region : node.regions) {
      code_ += (count - 1) * static_cast<double>(region->nodes.size());
      for (const Node* inner : region->nodes) {
        if (!inner->types.empty()) visit(inner->result(), true);
      }
      for (const Value result : region->results) visit(result, true);
    }
  }

  Draft& draft_;
  target::Cost& code_;
  std::unordered_map<Value, Seen> seen_;
  Accesses reads_;
};

Accesses writes_of(const Task& task) {
  Accesses writes;
  for (const Value value : task.work.written()) writes.push_back({value, task.outputs[writes.size()]});
  return writes;
}

}  // namespace

int KernelTable::add(Kernel kernel, const target::Target& target, const Options& options) {
  const size_t hash = hash_of(kernel);
  for (auto [known, end] = by_hash_.equal_range(hash); known != end; ++known) {
    if (are_alike(kernels_[known->second], kernel)) return known->second;
  }
  Kernel& added = kernels_.emplace_back(std::move(kernel));
  target.gpu ? device::choose_loops(added, *target.gpu, options) : cpu::choose_loops(added, target, options);
  return by_hash_.emplace(hash, static_cast<int>(kernels_.size()) - 1)->second;
}

int KernelTable::add(const Packing& packing) {
  const auto found = std::ranges::find_if(kernels_, [&](const Kernel& kernel) {
    const auto* loops = std::get_if<PackingLoops>(&kernel.loops);
    return loops && loops->packing == packing;
  });
  if (found != kernels_.end()) return static_cast<int>(found - kernels_.begin());
  kernels_.push_back({.array_count = 2, .loops = PackingLoops{packing}});
  return static_cast<int>(kernels_.size()) - 1;
}

Draft::Draft(Entry& its_entry, KernelTable& kernels, const target::Target& its_target,
             const Options& its_options)
    : entry(its_entry),
      target(its_target),
      options(its_options),
      fusion(*entry.function, target),
      team(target.gpu ? target.gpu->block_threads : options.threads),
      kernels_(kernels) {
  if (!options.is_reproducible) entry.fused_products = fusion.fusable_products();
}

int Draft::add(Buffer buffer) {
  entry.buffers.push_back(std::move(buffer));
  divided_.push_back(false);
  return static_cast<int>(entry.buffers.size()) - 1;
}

int Draft::temporary(const Type& type) { return add({.type = type, .bytes = byte_count(type)}); }

int Draft::scratch(const Size& bytes) { return temporary({ElementType::U8, {bytes}}); }

int Draft::buffer_of_known(Value value, const std::optional<Packing>& packing) {
  Buffer buffer{.type = value.type(), .origin = value.node->origin, .packing = packing};
  buffer.bytes = packing ? packing->count() * byte_width(packing->type) : byte_count(value.type());
  if (const auto* weight = value.as<Weight>()) {
    buffer.role = Buffer::Role::Prepared;
    buffer.residence = Buffer::Residence::Weights;
    buffer.name = weight->name;
  } else {
    buffer.role = Buffer::Role::Constant;
    buffer.residence = Buffer::Residence::Library;
    buffer.contents = value.as<Constant>()->value;
  }
  const size_t hash = value.as<Weight>() ? std::hash<std::string>()(buffer.name) : buffer.contents.hash();
  for (auto [known, end] = known_buffers_.equal_range(hash); known != end; ++known) {
    const Buffer& other = entry.buffers[known->second];
    if (other.role == buffer.role && other.packing == packing &&
        (value.as<Weight>() ? other.name == buffer.name : other.contents == buffer.contents))
      return known->second;
  }
  return known_buffers_.emplace(hash, add(std::move(buffer)))->second;
}

Size Draft::divide(int buffer) {
  Size& bytes = entry.buffers[buffer].bytes;
  // Where teams nest, only one of them has more than one worker, so one division serves both.
  if (!divided_[buffer]) bytes = aligned(bytes) * options.threads;
  divided_[buffer] = true;
  return aligned(byte_count(entry.buffers[buffer].type));
}

Size Draft::new_index(const Size& count) {
  return provably_at_most(count, 1) ? 0 : index_variable(Maker::Loop, index_count_++, count - 1);
}

Accesses Draft::scalar_reads(const Values& values, target::Cost& code) {
  ScalarReader reader(*this, code);
  for (const Value value : values) reader.visit(value, true);
  return reader.take();
}

bool Draft::suits_scalars(const Task& task) const {
  const Work& work = task.work;
  const Node& node = work.main_node();
  if (is_empty(work.space())) return true;
  if (work.node) return node.as<Scatter>() && is_tiny(work.space());
  if (work.anchors.empty())
    return target.gpu ? is_tiny(work.space()) : cpu::suits_scalars(work, task.outputs, leaves);
  return node.as<Fold>() && is_tiny(node.operands[0].shape()) && is_tiny(work.space());
}

Step Draft::step_for(const Task& task) { return suits_scalars(task) ? scalars_for(task) : call_for(task); }

Step Draft::scalars_for(const Task& task) {
  const Work& work = task.work;
  Step step{Scalars{work}, &work.main_node()};
  step.writes = writes_of(task);
  const bool is_idle = is_empty(work.space());
  if (!is_idle) step.reads = scalar_reads(work.results, step.code);
  for (Access& read : step.reads) read.order = work.node ? Access::Order::Any : Access::Order::Ahead;
  for (Access& write : step.writes) {
    write.is_direct =
        write.place.offset.is_constant() && is_static(write.place.strides) &&
        (!work.node || is_idle || std::ranges::all_of(subrange(work.node->operands, 2), is_fixed));
    if (!is_idle) step.code += target::kAccess * typical(element_count(work.space()));
  }
  return step;
}

Step Draft::call_for(const Task& task) {
  Outline outlined = outline(task, leaves, entry.fused_products);
  outlined.kernel.tier = entry.tier;
  outlined.kernel.threads = team;
  if (target.gpu && task.work.node && task.work.node->as<Scatter>())
    outlined.kernel.apart_axes = device::apart_axes(*task.work.node);
  outlined.kernel.has_far_weights =
      !outlined.kernel.known.empty() && fusion.constant_bytes() > target.l2_bytes;
  if (task.work.product()) outlined.kernel.short_dot = cpu::short_dot_by_range(*task.work.anchors[0], target);
  const std::shared_ptr<const Graph> own_graph = outlined.kernel.graph;  // The leaves point into it.
  Call call{kernels_.add(std::move(outlined.kernel), target, options), {}, outlined.indices};
  const Kernel& kernel = kernels_[call.kernel];
  const auto* product = std::get_if<ProductLoops>(&kernel.loops);
  for (const auto& [buffer, known] : outlined.arguments) {
    const bool is_panel = product && product->panel_argument == call.arguments.size();
    call.arguments.push_back(known ? buffer_of_known(known, is_panel ? product->packing : std::nullopt)
                                   : buffer);
  }

  Step step{.node = &task.work.main_node(), .writes = writes_of(task)};
  for (Access& write : step.writes) write.by_rows = kernel.locality.writes_by_rows;
  // The kernel may be an earlier one, whose nodes have the same numbers.
  const auto numbers_of = [](const std::unordered_set<Value>& values) {
    std::unordered_set<int> numbers;
    for (const Value value : values) numbers.insert(value.node->id);
    return numbers;
  };
  const std::unordered_set<int> pointwise = numbers_of(kernel.locality.pointwise);
  const std::unordered_set<int> by_rows = numbers_of(kernel.locality.by_rows);
  for (const auto& [original, copy, argument] : outlined.leaves) {
    const auto stored = leaves.places.find(original);
    Place place = stored != leaves.places.end() ? stored->second : Place::dense(0, original.shape());
    place.buffer = call.arguments[argument];
    Access::Order order = pointwise.contains(copy.node->id) ? Access::Order::Pointwise : Access::Order::Any;
    if (task.stores_last && place.buffer == task.outputs[0].buffer) order = Access::Order::Ahead;
    step.reads.push_back({original, place, order, false, by_rows.contains(copy.node->id)});
  }
  for (const Size& bytes : kernel.scratch) {
    const int buffer = call.arguments.emplace_back(scratch(bytes));
    if (kernel.workers > 1 && !target.gpu) divide(buffer);
    step.writes.push_back({{}, {buffer}});
  }
  if (options.profiles && !target.gpu) {
    call.counter = entry.profile.size();
    call.flops = flops_of(kernel);
    entry.profile.push_back(label_of(*step.node));
  }
  step.code = tuning::kCallCode + static_cast<double>(call.arguments.size());
  step.action = std::move(call);
  return step;
}

}  // namespace ferrule::plan
