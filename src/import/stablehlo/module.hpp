// A StableHLO program as its file gives it, whatever the format. The text, bytecode and HLO decoders all
// fill these structures, and one lowering reads them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "support/tensor.hpp"

namespace ferrule::import::stablehlo {

/// An extent that only a call decides.
constexpr int64_t kDynamic = -1;

struct ValueType {
  enum class Kind : uint8_t { Tensor, Tuple, Unsupported };

  Kind kind = Kind::Tensor;
  ElementType element = ElementType::F32;
  Dims dims;
  std::vector<ValueType> parts;  ///< Of a tuple. A token, which holds no data, is an empty tuple.
  std::string name;              ///< Of an unsupported type.

  static ValueType tensor(ElementType element, Dims dims) { return {Kind::Tensor, element, std::move(dims)}; }
  static ValueType tuple(std::vector<ValueType> parts) {
    return {.kind = Kind::Tuple, .parts = std::move(parts)};
  }
  static ValueType unsupported(std::string name) {
    return {.kind = Kind::Unsupported, .name = std::move(name)};
  }

  /// The types that are no tuples, depth first.
  std::vector<ValueType> leaves() const;
};

/// A constant array. If all its elements are the same, `tensor` may be just that scalar.
struct Elements {
  Tensor tensor;
  Dims dims;

  /// Reads little-endian bytes as MLIR stores them: all elements or one, and Bool as bytes or as bits.
  static Elements from_bytes(ElementType type, Dims dims, std::string_view bytes);
};

struct Attribute;
struct NamedAttribute;
using AttributeList = std::vector<Attribute>;
using Dictionary = std::vector<NamedAttribute>;

/// Booleans are integers; symbols and the names of enumerators are strings. What no lowering reads is empty.
struct Attribute {
  std::variant<std::monostate, int64_t, double, std::string, Elements, AttributeList, Dictionary> value;

  static Attribute of_integers(const Dims& integers);

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&value);
  }
  /// The integers of a list, of nested lists or of an array, in order.
  std::optional<Dims> integers() const;
};

struct NamedAttribute {
  NamedAttribute(std::string_view key, Attribute attribute) : name(key), value(std::move(attribute)) {}

  std::string name;
  Attribute value;
};

const Attribute* find(const Dictionary& dictionary, std::string_view name);
/// Empty unless there is a string of that name.
std::string find_text(const Dictionary& dictionary, std::string_view name);

/// A position in `Module::value_types`.
using ValueId = int;
struct Block;

/// Structured attributes, such as dimension numbers, stand field by field under the names that the StableHLO
/// specification gives the op's inputs.
struct Operation {
  std::string name;  ///< "stablehlo.add", "chlo.erf", "func.call".
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  Dictionary attributes;
  std::vector<std::shared_ptr<const Block>> regions;
  std::string position;  ///< In the file: "line 12".
  std::string source;    ///< In the user's program, if the file says: "policy.py:40".

  /// Both, for a message.
  std::string place() const;
};

struct Block {
  std::vector<ValueId> arguments;
  std::vector<Operation> operations;
  std::vector<ValueId> results;
};

struct ModuleFunction {
  std::shared_ptr<const Block> body;
  std::vector<std::string> argument_names;  ///< As the framework wrote them. Any may be empty or missing.
  std::vector<std::string> result_names;
  std::map<int, int> aliased_results;  ///< By the donated argument whose memory each may take.

  /// Reads what the attributes of one argument say of that.
  void note_donation(size_t argument, const Dictionary& attributes);
  /// The same for all arguments, from the attributes of the function's op.
  void note_donations(const Dictionary& attributes);
};

/// The names of a function's results, from the attributes of its op.
std::vector<std::string> result_names_in(const Dictionary& attributes);

struct Module {
  std::map<std::string, ModuleFunction, std::less<>> functions;
  std::vector<ValueType> value_types;
  std::string entry = "main";

  ValueId add_value(ValueType type);
  /// Fails if there is none of that name.
  const ModuleFunction& function(std::string_view name) const;
};

}  // namespace ferrule::import::stablehlo
