#include "import/onnx/branches.hpp"

#include "import/draft.hpp"
#include "support/limits.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Size;
using ir::Value;
using ir::Values;

/// Each fork may double the work that is left.
constexpr int kMostForks = 12;

/// One side of an `If`, or the reason why it cannot be lowered.
struct Side {
  Side(ir::Graph& graph, const std::function<Items()>& lower) {
    try {
      draft.emplace(graph, std::vector<ir::Type>{}, [&](const Values&) {
        items = lower();
        Values flat;
        for (const Item& item : items) {
          if (item.tensor || item.stacked) flat.push_back(item.tensor ? item.tensor : item.stacked);
          if (item.sequence) flat = joined(std::move(flat), *item.sequence);
        }
        return flat;
      });
    } catch (const NeedsConstant&) {
      throw;
    } catch (const limits::Exceeded&) {
      throw;
    } catch (const Error& error) {
      failure = error.what();
    }
  }

  /// `items`, with these tensors.
  Items filled(const Values& tensors) const {
    Items result = items;
    auto next = tensors.begin();
    for (Item& item : result) {
      if (item.tensor) item.tensor = *next++;
      if (item.stacked) item.stacked = *next++;
      for (size_t i = 0; item.sequence && i < item.sequence->size(); ++i) (*item.sequence)[i] = *next++;
    }
    return result;
  }

  bool matches(const Side& other) const {
    const auto same_kind = [](const Item& a, const Item& b) {
      return !a.tensor == !b.tensor && !a.stacked == !b.stacked && a.joined_axis == b.joined_axis &&
             a.sequence.value_or(Values{}).size() == b.sequence.value_or(Values{}).size();
    };
    const auto same_rank = [](Value a, Value b) {
      return a.element() == b.element() && a.rank() == b.rank();
    };
    return std::ranges::equal(items, other.items, same_kind) &&
           std::ranges::equal(draft->results(), other.draft->results(), same_rank);
  }

  bool has_declared_ranks(const GraphProto& graph) const {
    return std::ranges::equal(items, graph.outputs, [](const Item& item, const ValueInfoProto& declared) {
      return !item.tensor || !declared.shape || declared.shape->size() == item.tensor.rank();
    });
  }

  std::optional<Draft> draft;
  Items items;
  std::string failure;
};

class Choice {
 public:
  explicit Choice(Node& node) : node_(node), condition_(convert(node.scalar_input(0), ElementType::Bool)) {
    if (const auto sizes = node.context().known.sizes(condition_)) known_ = sizes->front();
  }

  Results lower() {
    const Subgraph if_true = node_.subgraph("then_branch");
    const Subgraph if_false = node_.subgraph("else_branch");
    if (known_ && known_->is_constant()) return (*known_ == 0 ? if_false : if_true)({});
    const Side yes(node_.graph(), [&] { return if_true({}); });
    const Side no(node_.graph(), [&] { return if_false({}); });
    if (std::optional<Items> items = join(yes, no)) return *std::move(items);
    if (++node_.context().forks > kMostForks) return settle(yes, no, true);

    // The results differ in rank, so what follows them is lowered once for each side.
    const auto with_rest = [&](const Side& side) {
      return Side(node_.graph(),
                  [&] { return node_.surroundings().lower_rest(side.filled(side.draft->paste())); });
    };
    const Side long_yes = with_rest(yes);
    const Side long_no = with_rest(no);
    const std::optional<Items> items = join(long_yes, long_no);
    const GraphProto& graph = node_.surroundings().graph;
    Results results = items
                          ? *items
                          : settle(long_yes, long_no,
                                   long_yes.has_declared_ranks(graph) || !long_no.has_declared_ranks(graph));
    results.ends_graph = true;
    return results;
  }

 private:
  std::optional<Items> join(const Side& yes, const Side& no) {
    if (!yes.draft && !no.draft) fail("{}", yes.failure);
    if (!yes.draft) return only(no, false, yes.failure);
    if (!no.draft) return only(yes, true, no.failure);
    if (!yes.matches(no)) return std::nullopt;
    Values results = choose(condition_, known_, *yes.draft, *no.draft);
    // Shape arithmetic goes on through a choice between sizes.
    for (size_t i = 0; known_ && i < results.size(); ++i) {
      const std::optional<ir::Shape> a = node_.context().known.sizes(yes.draft->results()[i]);
      std::optional<ir::Shape> b = node_.context().known.sizes(no.draft->results()[i]);
      if (!a || !b || !is_static(results[i].shape())) continue;
      for (size_t k = 0; k < b->size(); ++k) (*b)[k] += *known_ * ((*a)[k] - (*b)[k]);
      results[i] = size_tensor(node_.graph(), *b, to_dims(results[i].shape()), results[i].element());
    }
    return yes.filled(results);
  }

  Items settle(const Side& yes, const Side& no, bool takes_yes) {
    constexpr std::string_view kCause = "its branches give results of different rank";
    if (std::ranges::any_of(joined(yes.items, no.items), [](const Item& item) { return !!item.stacked; }))
      fail("its branches leave a loop's sequence at different lengths; collect results in a tensor instead");
    if (known_) return only(takes_yes ? yes : no, takes_yes, kCause);
    if (const auto name = node_.context().known.deciding_input(node_.context().function, condition_))
      throw NeedsConstant(*name);
    fail("{}; export the model with one rank for both", kCause);
  }

  /// Calls that would take the other side fail.
  Items only(const Side& side, bool is_yes, std::string_view cause) {
    const std::string message = fmt::format("this call takes a branch that cannot run: {}", cause);
    if (known_) {
      require(node_.graph(), is_yes ? *known_ : 1 - *known_, message);
      return side.filled(side.draft->paste());
    }
    const Draft refusal(node_.graph(), {}, [&](const Values&) {
      require(node_.graph(), 0, message);
      return map_each(side.draft->results(), [&](Value like) {
        const auto outside = [&](const Size& extent) { return side.draft->finds(extent) ? 0 : extent; };
        return full(node_.graph(), {like.element(), map_each(like.shape(), outside)}, 0);
      });
    });
    return side.filled(choose(is_yes ? ~condition_ : condition_, std::nullopt, refusal, *side.draft));
  }

  Node& node_;
  Value condition_;
  std::optional<Size> known_;
};

}  // namespace

Results lower_if(Node& node) { return Choice(node).lower(); }

}  // namespace ferrule::import::onnx
