// The tensor IR as plain data, for python/ferrule/_lax.py. A node is a dict with the fields of its op, named
// as in ir/ops.hpp. A size is an int, a variable's name, or a tuple of an operator and its operands.
#include "binding.hpp"
#include "derive/library_rules.hpp"
#include "driver/compile.hpp"
#include "ir/routines.hpp"
#include "library/slopes.hpp"
#include "optimize/optimize.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::python {
namespace {

using namespace ir;
using Path = std::filesystem::path;

nb::object plain(const Size& size);
nb::object plain(const Region* region);

template <class Number>
  requires std::is_arithmetic_v<Number>
nb::object plain(Number number) {
  return nb::cast(number);
}

template <class Enum>
  requires std::is_enum_v<Enum>
nb::object plain(Enum value) {
  return to_text(to_string(value));
}

nb::object plain(const std::string& text) { return to_text(text); }
nb::object plain(Value value) { return nb::make_tuple(value.node->id, value.index); }
nb::object plain(const Type& type);

nb::object plain(const Tensor& tensor) {
  const Block block(tensor.byte_count());
  std::copy_n(tensor.data(), tensor.byte_count(), static_cast<std::byte*>(block.data));
  return to_numpy(static_cast<ferrule_type>(tensor.type()), tensor.dims(), block.data, block.owner);
}

template <class Item>
nb::object plain(const std::vector<Item>& items) {
  nb::list list;
  for (const Item& item : items) list.append(plain(item));
  return nb::tuple(list);
}

nb::object plain(const Type& type) { return nb::make_tuple(plain(type.element), plain(type.shape)); }

nb::object plain(const Atom& atom) {
  if (atom.kind == Atom::Kind::Variable) return plain(atom.name);
  const char* name = atom.kind == Atom::Kind::FloorDiv ? "//" : atom.kind == Atom::Kind::Min ? "min" : "max";
  return nb::make_tuple(name, plain(atom.first), plain(atom.second));
}

nb::object plain(const Size& size) {
  nb::object sum = nb::int_(size.constant_term());
  if (size.is_constant()) return sum;
  for (const Term& term : size.terms()) {
    nb::object product = nb::int_(term.coefficient);
    for (const auto& factor : term.factors) product = nb::make_tuple("*", product, plain(*factor));
    sum = nb::make_tuple("+", sum, product);
  }
  return sum;
}

void add_fields(const Op& op, nb::dict& node) {
  const auto set = [&](const char* name, const auto& value) { node[name] = plain(value); };
  const auto set_op = [&](const auto& o) { set("op", o.op); };
  std::visit(Overloaded{
                 [&](const Constant& o) { set("value", o.value); },
                 [&](const Weight& o) { set("name", o.name); },
                 [&](const Iota& o) { set("axis", o.axis); },
                 [&](const SizeValue& o) { set("size", o.size); },
                 [&](const Broadcast& o) { set("axes", o.axes); },
                 [&](const Routine& o) {
                   set("name", std::string(form_of(o).name));
                   set("element", o.element);
                   set("rows", o.rows);
                   set("columns", o.columns);
                   set("option", o.option);
                 },
                 [&](const Transpose& o) { set("permutation", o.permutation); },
                 [&](const Slice& o) {
                   set("starts", o.starts);
                   set("strides", o.strides);
                 },
                 [&](const Pad& o) {
                   set("low", o.low);
                   set("high", o.high);
                   set("interior", o.interior);
                 },
                 [&](const Concat& o) { set("axis", o.axis); },
                 [&](const Windows& o) {
                   set("axes", o.axes);
                   set("strides", o.strides);
                   set("dilations", o.dilations);
                 },
                 [&](const Gather& o) { set("axes", o.axes); },
                 [&](const Scatter& o) {
                   set("axes", o.axes);
                   set("drops", o.out_of_range == OutOfRange::Drop);
                   node["combine"] = o.combine ? plain(*o.combine) : nb::none();
                 },
                 [&](const Reduce& o) {
                   set_op(o);
                   set("axes", o.axes);
                 },
                 [&](const Fold& o) { set("axes", o.axes); },
                 [&](const Cumulative& o) {
                   set_op(o);
                   set("axis", o.axis);
                   set("reverse", o.reverse);
                 },
                 [&](const Dot& o) {
                   set("contracted", std::vector{o.left_contracted, o.right_contracted});
                   set("batch", std::vector{o.left_batch, o.right_batch});
                 },
                 [&](const Repeat& o) { set("count", o.count); },
                 [&](const Composite& o) {
                   set("name", o.name);
                   for (const auto& attribute : o.attributes)
                     std::visit([&](const auto& value) { set(attribute.first.c_str(), value); },
                                attribute.second);
                 },
                 [&](const Require& o) {
                   set("condition", o.condition);
                   set("message", failure_message(o));
                   set("is_check", o.is_check);
                 },
                 // The node's name and types say all of these.
                 [](const ElementwiseOp auto&) {},
                 [](const OneOf<Parameter, Bitcast, Reshape, While, Branch> auto&) {},
             },
             op);
}

nb::object plain(const Region* region) {
  nb::list nodes;
  for (const Node* node : region->nodes) {
    nb::dict fields;
    add_fields(node->op, fields);
    if (node->as<Reduce>() != nullptr) fields["pools"] = node->operands[0].as<Windows>() != nullptr;
    if (node->as<Bitcast>() != nullptr) fields["from"] = plain(std::vector{node->operands[0].element()});
    nodes.append(nb::make_tuple(to_text(name_of(node->op)), fields, plain(node->operands),
                                plain(node->results()), plain(node->types), plain(node->regions),
                                to_text(node->origin ? *node->origin : "")));
  }
  return nb::make_tuple(plain(region->parameters), nodes, plain(region->results));
}

nb::list ports(const std::vector<Port>& all) {
  nb::list list;
  for (const Port& port : all) list.append(nb::make_tuple(plain(port.name), plain(port.type)));
  return list;
}

/// A model's `main`, with weights named, and those library functions whole that have derivative rules.
class Program {
 public:
  Program(const Path& file, const std::optional<Path>& constants, const std::optional<Path>& params,
          const std::string& precision) {
    const nb::gil_scoped_release unlocked;
    driver::Job job{{.params = params.value_or(""), .precision = precision}, file};
    for (const NamedTensor& constant : constants ? read_npz(*constants) : std::vector<NamedTensor>{})
      driver::add_constant(job, constant);
    job.keeps_derivative_rules = true;
    import::Model model = driver::import_model(job);
    format_ = model.format;
    function_ = optimize::inline_composites(model.functions.at(0), [](const Node& node) {
      return derive::find_rule(node) != nullptr || library::has_stored_vjp(node);
    });
    if (function_.findings.output_count() > 0) {
      fail(
          "{}: a size depends on the data, which JAX does not allow; export the model with a mask in its "
          "place",
          file.string());
    }
  }
  Program(const Program&) = delete;

  nb::str format() const { return to_text(format_); }
  nb::list inputs() const { return ports(signature_of(function_).inputs); }
  nb::list outputs() const { return ports(signature_of(function_).outputs); }

  nb::dict weights() const {
    nb::dict arrays;
    find_node(function_.body(), [&](const Node& node) {
      if (const auto* weight = node.as<Weight>()) arrays[to_text(weight->name)] = plain(weight->value);
      return false;
    });
    return arrays;
  }

  /// Each size variable, in terms of "0", "1", ...: the extents of all the inputs, one after another.
  nb::dict sizes() const {
    const Signature signature = signature_of(function_);
    std::vector<Size> extents;
    for (const Port& input : signature.inputs) {
      for (int k = 0; k < input.type.rank(); ++k)
        extents.push_back(Size::variable(std::to_string(extents.size())));
    }
    const std::vector<Size> solved = solve_sizes(signature, extents);
    nb::dict sizes;
    for (size_t i = 0; i < solved.size(); ++i) sizes[to_text(signature.sizes[i].name())] = plain(solved[i]);
    return sizes;
  }

  /// With these sizes fixed, the branches that they decide are gone.
  nb::object body(const std::map<std::string, int64_t>& sizes) const {
    using namespace optimize;
    const ir::Function fixed = simplify(count_bounded_loops(simplify(fix_sizes(function_, sizes))));
    return plain(&fixed.body());
  }

 private:
  std::string format_;
  ir::Function function_;
};

}  // namespace

void bind_program(nb::module_& module) {
  using File = const std::optional<Path>&;
  nb::class_<Program>(module, "Program")
      .def(nb::init<const Path&, File, File, const std::string&>(), nb::arg(), nb::arg().none(),
           nb::arg().none(), nb::arg())
      .def("format", &Program::format)
      .def("inputs", &Program::inputs)
      .def("outputs", &Program::outputs)
      .def("weights", &Program::weights)
      .def("sizes", &Program::sizes)
      .def("body", &Program::body);
}

}  // namespace ferrule::python
