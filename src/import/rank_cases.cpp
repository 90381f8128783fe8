#include "import/rank_cases.hpp"

#include "import/draft.hpp"
#include "ir/rewriter.hpp"
#include "library/found_sizes.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import {
namespace {

using namespace ir;
using library::depends_on_data;
using Question = RankCase::Question;

/// Each is one more copy of the model to compile. This is all the cases of three extents.
constexpr int kMostCases = 8;

class Copier : public Rewriter {
 public:
  explicit Copier(Graph& graph) { set_graph(graph); }

  Values copy_body(const Function& function) {
    return inline_region(function.body(), graph().body().parameters);
  }

  void copy_start(const Function& function, size_t node_count) {
    const Region& body = function.body();
    inline_region({body.parameters, subrange(body.nodes, 0, node_count)}, graph().body().parameters);
  }
};

/// `x` with the axes of `shape`, in a call in which `ones` are 1. An extent from data stays its own.
Value with_axes_of(Value x, const Shape& shape, const Shape& ones) {
  const auto in_case = [&](const Size& extent) {
    if (contains(ones, extent)) return Size(1);
    return extent.substitute([&](const Atom& variable) {
      const bool is_one = contains(ones, Size::variable(variable.name, 0, variable.second));
      return is_one ? std::optional<Size>(1) : std::nullopt;
    });
  };
  Shape own = x.shape();
  std::erase_if(own, [&](const Size& extent) { return in_case(extent) == 1; });
  auto next = own.begin();
  const Shape result = map_each(shape, [&](const Size& extent) {
    if (in_case(extent) == 1) return depends_on_data(extent) ? Size(1) : extent;
    if (next == own.end() || (!depends_on_data(extent) && in_case(*next) != in_case(extent)))
      fail("an output has another shape");
    return depends_on_data(extent) ? *next++ : (++next, extent);
  });
  if (next != own.end()) fail("an output has another rank");
  return reshape(x, result);
}

class CaseReader {
 public:
  CaseReader(const std::function<Function(RankCase&)>& read, const SizeBindings& call_sizes)
      : read_(read), call_sizes_(call_sizes) {}

  AllCases read_all() {
    std::optional<Function> function = read_from({}, 0);
    if (!function) std::rethrow_exception(first_error_);
    return {*std::move(function), cases_ > 1};
  }

 private:
  /// The case of `ones`, and those in which more are 1, from the question `first_open` on.
  std::optional<Function> read_from(const Shape& ones, size_t first_open) {
    RankCase own(ones, call_sizes_);
    std::optional<Function> plain = attempt(own);
    std::vector<std::pair<Question, Function>> others;
    for (size_t i = first_open; i < own.questions().size() && cases_ < kMostCases; ++i) {
      const Question& question = own.questions()[i];
      if (depends_on_data(question.extent) && !(plain && is_in_scope(question, *plain))) continue;
      if (std::optional<Function> other = read_from(joined(ones, {question.extent}), i + 1))
        others.emplace_back(question, *std::move(other));
    }
    std::optional<Function> result;
    for (; !others.empty(); others.pop_back()) {
      auto& [question, other] = others.back();
      if (!plain && !result) {
        result = std::move(other);
      } else if (auto both =
                     merged(question, ones, plain ? *plain : other, other, result ? *result : *plain)) {
        result = std::move(both);
      }
    }
    return result ? std::move(result) : std::move(plain);
  }

  std::optional<Function> attempt(RankCase& one_case) {
    const bool is_first = cases_++ == 0;
    try {
      return read_(one_case);
    } catch (const limits::Exceeded&) {
      throw;
    } catch (const NeedsConstant&) {
      if (is_first) throw;
    } catch (const Error&) {
      if (is_first) first_error_ = std::current_exception();
    }
    return std::nullopt;
  }

  /// True if the function's body itself has found the extent by then.
  static bool is_in_scope(const Question& question, const Function& function) {
    const Region start{.nodes = subrange(function.body().nodes, 0, question.position)};
    return std::ranges::all_of(question.extent.variables(), [&](const Size& variable) {
      return !depends_on_data(variable) || library::finds(start, variable);
    });
  }

  /// `asker` is the function that had the question.
  static std::optional<Function> merged(const Question& question, const Shape& ones, const Function& asker,
                                        const Function& if_one, const Function& otherwise) {
    if (if_one.output_names != otherwise.output_names || if_one.input_names != otherwise.input_names)
      return std::nullopt;
    Function result{otherwise.name, std::make_unique<Graph>(), otherwise.input_names, otherwise.output_names};
    Graph& graph = *result.graph;
    for (const Value input : otherwise.body().parameters) graph.add_parameter(input.type());
    if (depends_on_data(question.extent)) Copier(graph).copy_start(asker, question.position);
    const Value is_one = convert(size_value(graph, equals(question.extent, 1)), ElementType::Bool);
    try {
      const Draft yes(graph, {}, [&](const Values&) {
        Values outputs = Copier(graph).copy_body(if_one);
        for (size_t i = 0; i < outputs.size(); ++i) {
          outputs[i] =
              with_axes_of(outputs[i], otherwise.body().results[i].shape(), joined(ones, {question.extent}));
        }
        return outputs;
      });
      const Draft no(graph, {}, [&](const Values&) { return Copier(graph).copy_body(otherwise); });
      graph.set_results(choose(is_one, std::nullopt, yes, no));
    } catch (const limits::Exceeded&) {
      throw;
    } catch (const Error&) {
      return std::nullopt;
    }
    return result;
  }

  const std::function<Function(RankCase&)>& read_;
  const SizeBindings& call_sizes_;
  std::exception_ptr first_error_;
  int cases_ = 0;
};

}  // namespace

bool RankCase::is_one(Graph& graph, const Size& extent) {
  const Size holds = equals(extent, 1);
  if (holds.is_constant()) return holds == 1;
  const Size in_call = holds.substitute(call_sizes_);
  if (!in_call.is_constant() && !contains(map_each(questions_, std::mem_fn(&Question::extent)), extent))
    questions_.push_back({extent, graph.body().nodes.size()});
  const bool answer = in_call.is_constant() ? in_call == 1 : contains(ones_, extent);
  require(
      graph, answer ? holds : 1 - holds,
      answer
          ? "the model holds only where a squeeze drops an axis of 1 here"
          : "a squeeze would drop an axis that is 1 in this call, which changes the rank of an output or "
            "breaks a later operation; export the model with a squeeze of only the axes that are always 1");
  return answer;
}

AllCases read_all_cases(const std::function<Function(RankCase&)>& read, const SizeBindings& call_sizes) {
  return CaseReader(read, call_sizes).read_all();
}

}  // namespace ferrule::import
