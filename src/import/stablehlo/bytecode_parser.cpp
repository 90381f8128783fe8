#include "import/stablehlo/bytecode_parser.hpp"

#include <utility>

#include "import/stablehlo/bytecode_tables.hpp"
#include "import/stablehlo/vhlo_ops.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

constexpr uint64_t kFirstWithRegionSections = 2;
constexpr uint64_t kFirstWithUseLists = 3;
constexpr uint64_t kFirstWithOptionalLocations = 4;
constexpr ValueId kUndefined = -1;

/// What an operation's record holds.
enum Part : uint8_t {
  kAttributes = 1,
  kResults = 2,
  kOperands = 4,
  kSuccessors = 8,
  kRegions = 16,
  kUseLists = 32,
  kProperties = 64,
};

void skip_use_lists(ByteReader& in, size_t value_count) {
  for (size_t left = value_count > 1 ? in.count() : 1; left > 0; --left) {
    if (value_count > 1) in.varint();
    for (uint64_t uses = in.flagged_varint().value; uses > 0; --uses) in.varint();
  }
}

class BytecodeParser {
 public:
  explicit BytecodeParser(std::string_view bytes) : tables_(bytes) {}

  Module parse() {
    ByteReader in = tables_.operations();
    block(in);
    if (module_.functions.size() == 1) module_.entry = module_.functions.begin()->first;
    return std::move(module_);
  }

 private:
  ValueId define(uint64_t type) {
    if (next_ >= values_.size()) fail_corrupt("a region has more values than it declares");
    return values_[next_++] = module_.add_value(tables_.type(type));
  }

  ValueId use(uint64_t index) const {
    const ValueId value = entry_at(values_, index);
    if (value == kUndefined) fail_corrupt("a value is used before it is defined");
    return value;
  }

  /// A region numbers its values after all those of the regions around it.
  std::shared_ptr<const Block> region(ByteReader& in) {
    const uint64_t block_count = in.varint();
    if (block_count == 0) return std::make_shared<Block>();
    if (block_count > 1) fail_corrupt("a region has several blocks");
    const size_t outer_count = values_.size();
    const size_t outer_next = std::exchange(next_, outer_count);
    values_.resize(outer_count + in.count(), kUndefined);
    std::shared_ptr<const Block> result = block(in);
    values_.resize(outer_count);
    next_ = outer_next;
    return result;
  }

  std::shared_ptr<const Block> block(ByteReader& in) {
    const limits::NestingLevel level(depth_);
    auto result = std::make_shared<Block>();
    const auto [op_count, has_arguments] = in.flagged_varint();
    std::vector<std::string> names(has_arguments ? in.count() : 0);
    for (std::string& name : names) {
      const auto [type, has_location] = tables_.version() >= kFirstWithOptionalLocations
                                            ? in.flagged_varint()
                                            : ByteReader::Flagged{in.varint(), true};
      result->arguments.push_back(define(type));
      if (has_location) name = tables_.location(in.varint()).name;
    }
    if (has_arguments && tables_.version() >= kFirstWithUseLists && in.byte() != 0)
      skip_use_lists(in, names.size());
    for (uint64_t left = op_count; left > 0; --left) {
      Operation op = operation(in);
      if (op.name == "stablehlo.return") {
        result->results = op.operands;
      } else if (op.name == "func.func") {
        add_function(op);
      } else {
        result->operations.push_back(std::move(op));
      }
    }
    argument_names_ = std::move(names);
    return result;
  }

  void add_function(const Operation& op) {
    if (op.regions.size() != 1) fail_corrupt("a function has no body");
    ModuleFunction function{op.regions[0], argument_names_, result_names_in(op.attributes)};
    function.note_donations(op.attributes);
    module_.functions[find_text(op.attributes, "sym_name")] = std::move(function);
  }

  Operation operation(ByteReader& in) {
    Operation op{tables_.op_name(in.varint())};
    if (op.name == "func.func") {
      fail(
          "this MLIR bytecode is not in the stable VHLO dialect; save it with serialize_portable_artifact, "
          "or as text");
    }
    const std::optional<VhloOp> known = describe_vhlo_op(op.name);
    if (known) op.name = known->name;
    const uint8_t parts = in.byte();
    const auto count_of = [&](Part part) { return (parts & part) != 0 ? in.count() : 0; };
    const Location& location = tables_.location(in.varint());
    op.source = location.source;
    if (op.source.empty())
      op.position =
          location.name.empty() ? fmt::format("operation {}", op_count_) : fmt::format("'{}'", location.name);
    ++op_count_;
    if ((parts & kAttributes) != 0) {
      const Attribute attributes = tables_.attribute(in.varint());
      if (attributes.as<Dictionary>()) op.attributes = *attributes.as<Dictionary>();
    }
    if ((parts & kProperties) != 0) read_properties(tables_.properties(in.varint()), known, op);
    for (size_t left = count_of(kResults); left > 0; --left) op.results.push_back(define(in.varint()));
    for (size_t left = count_of(kOperands); left > 0; --left) op.operands.push_back(use(in.varint()));
    for (size_t left = count_of(kSuccessors); left > 0; --left) in.varint();
    if ((parts & kUseLists) != 0) skip_use_lists(in, op.results.size());
    if ((parts & kRegions) != 0) read_regions(in, op);
    return op;
  }

  void read_properties(ByteReader in, const std::optional<VhloOp>& known, Operation& op) {
    if (!known || known->properties.empty()) return;
    for (const std::string_view name : known->properties)
      op.attributes.emplace_back(name, tables_.attribute(in.varint()));
    if (!in.empty()) fail_corrupt(fmt::format("{} has more attributes than it should", op.name));
  }

  void read_regions(ByteReader& in, Operation& op) {
    const auto [count, is_isolated] = in.flagged_varint();
    std::vector<ValueId> outer;
    if (is_isolated) values_.swap(outer);
    std::optional<ByteReader> own;
    if (is_isolated && tables_.version() >= kFirstWithRegionSections)
      own = tables_.reader(in.section().bytes);
    for (uint64_t left = count; left > 0; --left) op.regions.push_back(region(own ? *own : in));
    if (is_isolated) values_.swap(outer);
  }

  BytecodeTables tables_;
  Module module_;
  std::vector<ValueId> values_;
  size_t next_ = 0;
  std::vector<std::string> argument_names_;  ///< Of the block that ended last.
  int op_count_ = 0;
  int depth_ = 0;
};

}  // namespace

Module parse_bytecode(std::string_view bytes) { return BytecodeParser(bytes).parse(); }

}  // namespace ferrule::import::stablehlo
