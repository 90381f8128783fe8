#include "import/jax/exported.hpp"

#include <flatbuffers/flatbuffers.h>

#include "import/stablehlo/interface.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import::jax {
namespace {

// The numbers of the fields that are read. The schema's version is unreliable, so their presence decides.
namespace exported {
constexpr int kInputTree = 2;
constexpr int kInputTypes = 3;
constexpr int kOutputTree = 4;
constexpr int kOutputTypes = 5;
constexpr int kShortDeviceCount = 6;
constexpr int kPlatforms = 9;
constexpr int kModule = 13;
constexpr int kKeptInputs = 15;
constexpr int kVjp = 17;
constexpr int kDeviceCount = 18;
constexpr int kUniqueTypes = 19;
constexpr int kInputTypeIndices = 22;
constexpr int kOutputTypeIndices = 23;
}  // namespace exported

namespace tree {
constexpr int kKind = 0;
constexpr int kChildren = 1;
constexpr int kChildNames = 2;
constexpr int8_t kLeafKind = 0;
}  // namespace tree

namespace array {
constexpr int kShape = 1;
constexpr int kElementType = 2;
}  // namespace array

void check(bool is_sound) {
  if (!is_sound) fail("this JAX export is truncated or corrupt; export or download the model again");
}

struct Buffer {
  flatbuffers::Verifier verifier;
  limits::Unfolding unfolding;  ///< Tables may share their children, and each use is a copy.
};

/// A table whose every field is verified as it is read. A missing list is empty.
class Table {
 public:
  Table(const flatbuffers::Table* table, Buffer& buffer, int depth)
      : table_(table), buffer_(&buffer), depth_(depth) {
    const limits::NestingLevel level(depth);
    check(table->VerifyTableStart(buffer.verifier) && buffer.verifier.EndTable());
  }

  void count_copy(size_t bytes) const { buffer_->unfolding.add(bytes); }

  template <class Number>
  Number number(int field) const {
    check(table_->VerifyField<Number>(buffer_->verifier, slot(field), sizeof(Number)));
    return table_->GetField<Number>(slot(field), 0);
  }

  std::optional<Table> table(int field) const {
    const auto* child = pointer<flatbuffers::Table>(field);
    return child != nullptr ? std::optional(Table(child, *buffer_, depth_ + 1)) : std::nullopt;
  }

  std::string_view bytes(int field) const {
    const auto* list = vector<char>(field);
    return list != nullptr ? std::string_view(list->data(), list->size()) : "";
  }

  template <class Number>
  std::vector<int> numbers(int field) const {
    return each<Number, int>(field, [](Number value) { return static_cast<int>(value); });
  }

  std::vector<std::string> strings(int field) const {
    return each<flatbuffers::Offset<flatbuffers::String>, std::string>(
        field, [&](const flatbuffers::String* text) {
          check(buffer_->verifier.VerifyString(text));
          count_copy(text->size());
          return text->str();
        });
  }

  std::vector<Table> tables(int field) const {
    return each<flatbuffers::Offset<flatbuffers::Table>, Table>(
        field, [&](const flatbuffers::Table* child) { return Table(child, *buffer_, depth_ + 1); });
  }

 private:
  static flatbuffers::voffset_t slot(int field) { return flatbuffers::FieldIndexToOffset(field); }

  template <class Target>
  const Target* pointer(int field) const {
    check(table_->VerifyOffset(buffer_->verifier, slot(field)));
    return table_->GetPointer<const Target*>(slot(field));
  }

  template <class Item>
  const flatbuffers::Vector<Item>* vector(int field) const {
    const auto* list = pointer<flatbuffers::Vector<Item>>(field);
    check(buffer_->verifier.VerifyVector(list));
    return list;
  }

  template <class Item, class Result, class Convert>
  std::vector<Result> each(int field, const Convert& convert) const {
    const auto* list = vector<Item>(field);
    if (list == nullptr) return {};
    count_copy(list->size() * sizeof(Result));
    return map_each(*list, convert);
  }

  const flatbuffers::Table* table_;
  Buffer* buffer_;
  int depth_;
};

ir::Type read_type(const Table& table) {
  using enum ElementType;
  constexpr int kFloat0 = 22;  // The cotangent of an integer, which the module holds as booleans.
  static const std::map<int, ElementType> kElements{
      {0, Bool}, {1, I8},  {2, I16},  {3, I32},  {4, I64},  {5, U8},    {6, U16},   {7, U32},
      {8, U64},  {9, F16}, {10, F32}, {11, F64}, {12, C64}, {13, C128}, {14, BF16}, {kFloat0, Bool}};
  static const std::map<int, int> kKeyWords{{27, 2}, {28, 4}, {29, 4}};
  const ir::Shape shape = map_each(table.strings(array::kShape), stablehlo::parse_size);
  const int code = table.number<uint8_t>(array::kElementType);
  if (kKeyWords.contains(code)) return {U32, joined(shape, {kKeyWords.at(code)})};
  if (!kElements.contains(code)) {
    fail(
        "an input or an output has an unsupported type (number {} in JAX's schema), such as a 4 or 8-bit "
        "float or a 4-bit integer; use bool, 8 to 64-bit integers, f16, bf16, f32, f64 or complex numbers",
        code);
  }
  return {kElements.at(code), shape};
}

void collect_leaves(const Table& node, const std::string& root, const std::string& path,
                    std::vector<Leaf>& leaves) {
  node.count_copy(sizeof(Leaf) + root.size() + path.size());
  if (node.number<int8_t>(tree::kKind) == tree::kLeafKind) leaves.push_back({{}, root, path});
  const std::vector<std::string> names = node.strings(tree::kChildNames);
  const std::vector<Table> children = node.tables(tree::kChildren);
  for (size_t i = 0; i < children.size(); ++i) {
    const std::string step = i < names.size() ? fmt::format("['{}']", names[i]) : fmt::format("[{}]", i);
    collect_leaves(children[i], root, path + step, leaves);
  }
}

/// The tree is a pair: the positional arguments, and those given by keyword.
std::vector<Leaf> input_leaves(const Table& pair) {
  std::vector<Leaf> leaves;
  for (const Table& group : pair.tables(tree::kChildren)) {
    const std::vector<std::string> keywords = group.strings(tree::kChildNames);
    const std::vector<Table> arguments = group.tables(tree::kChildren);
    for (size_t i = 0; i < arguments.size(); ++i) {
      collect_leaves(arguments[i], i < keywords.size() ? keywords[i] : fmt::format("arg{}", i), "", leaves);
    }
  }
  return leaves;
}

void add_types(const Table& table, int types_field, int indices_field, std::vector<Leaf>& leaves) {
  std::vector<Table> types = table.tables(types_field);
  if (types.empty()) {
    const std::vector<Table> unique = table.tables(exported::kUniqueTypes);
    for (const size_t index : table.numbers<uint32_t>(indices_field)) {
      check(index < unique.size());
      types.push_back(unique[index]);
    }
  }
  check(types.size() == leaves.size());
  for (size_t i = 0; i < leaves.size(); ++i) leaves[i].type = read_type(types[i]);
}

Exported read_exported(const Table& table) {
  const std::optional<Table> input_tree = table.table(exported::kInputTree);
  const std::optional<Table> output_tree = table.table(exported::kOutputTree);
  check(input_tree && output_tree);
  const uint32_t devices = std::max<uint32_t>(table.number<uint32_t>(exported::kDeviceCount),
                                              table.number<uint16_t>(exported::kShortDeviceCount));
  if (devices > 1)
    fail("this was exported for {} devices, but a compiled library runs on one; export without sharding",
         devices);
  Exported result{input_leaves(*input_tree),
                  {},
                  table.numbers<uint16_t>(exported::kKeptInputs),
                  table.strings(exported::kPlatforms),
                  table.bytes(exported::kModule)};
  collect_leaves(*output_tree, "result", "", result.outputs);
  add_types(table, exported::kInputTypes, exported::kInputTypeIndices, result.inputs);
  add_types(table, exported::kOutputTypes, exported::kOutputTypeIndices, result.outputs);
  for (const int position : result.kept_inputs) check(position < result.inputs.size());
  if (const std::optional<Table> vjp = table.table(exported::kVjp))
    result.vjp = std::make_unique<Exported>(read_exported(*vjp));
  return result;
}

}  // namespace

/// The buffer has no identifier, so this goes by the layout of its root table. That needs only the first
/// bytes, and so recognises a truncated file too.
bool looks_like_export(std::string_view bytes) {
  constexpr int64_t kLargestLayout = 256;
  const auto read = [&]<class Number>(int64_t at, Number value) -> int64_t {
    if (at >= 0 && at + sizeof(Number) <= bytes.size())
      std::memcpy(&value, bytes.data() + at, sizeof(Number));
    return value;
  };
  const int64_t root = read(0, uint32_t{0});
  const int64_t layout = root - read(root, int32_t{0});
  const int64_t length = read(layout, uint16_t{0});
  const auto has = [&](int field) {
    const int64_t slot = flatbuffers::FieldIndexToOffset(field);
    const int64_t offset = slot < length ? read(layout + slot, uint16_t{0}) : 0;
    return offset > 0 && offset % 4 == 0 && offset < read(layout + 2, uint16_t{0});
  };
  return root > 0 && root % 4 == 0 && root < kLargestLayout && length < kLargestLayout &&
         has(exported::kInputTree) && has(exported::kOutputTree) && has(exported::kModule);
}

Exported decode_export(std::string_view bytes) {
  check(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE);
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  Buffer buffer{flatbuffers::Verifier(data, bytes.size()), limits::Unfolding(bytes.size())};
  check(buffer.verifier.VerifyOffset(0) != 0);
  return read_exported({flatbuffers::GetRoot<flatbuffers::Table>(data), buffer, 0});
}

}  // namespace ferrule::import::jax
