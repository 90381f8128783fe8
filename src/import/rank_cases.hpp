// A squeeze drops an axis only in the calls in which its extent is 1, and all that follows then has another
// meaning. So a model is read once for each such case, and a call chooses among them.
#pragma once

#include "import/import.hpp"

namespace ferrule::import {

/// The extents that are taken to be 1 in one reading of a model.
class RankCase {
 public:
  struct Question {
    ir::Size extent;
    size_t position;  ///< Among the nodes of the function's body.
  };

  /// Answers what it can from `call_sizes`.
  RankCase(ir::Shape ones, ir::SizeBindings call_sizes)
      : ones_(std::move(ones)), call_sizes_(std::move(call_sizes)) {}

  /// The answer in this case. A call for which it is wrong fails at the cursor.
  bool is_one(ir::Graph& graph, const ir::Size& extent);
  /// The extents that were asked about and may or may not be 1, each once.
  const std::vector<Question>& questions() const { return questions_; }

 private:
  ir::Shape ones_;
  ir::SizeBindings call_sizes_;
  std::vector<Question> questions_;
};

struct AllCases {
  /// Its outputs have the shapes of the case in which no extent is 1. A call fails if its own case cannot be
  /// read, or gives shapes that differ from those by more than axes of 1.
  ir::Function function;
  bool has_several;
};

AllCases read_all_cases(const std::function<ir::Function(RankCase&)>& read,
                        const ir::SizeBindings& call_sizes);

}  // namespace ferrule::import
