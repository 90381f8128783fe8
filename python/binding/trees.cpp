// Takes pytrees apart and puts them together. It knows the usual containers; for any other value, and for all
// messages, it asks the `Tree` of python/ferrule/_trees.py.
#include "binding.hpp"

namespace ferrule::python {
namespace {

class Walker {
 public:
  /// With no `place`, the tree is a function's arguments, and each child's key is its place.
  Walker(nb::handle tree, nb::handle place)
      : tree_(nb::borrow(tree)),
        place_(nb::borrow(place)),
        kind_(kind_named(nb::cast<std::string>(tree.attr("kind")))),
        value_(tree.attr("value")),
        node_(tree.attr("node")),
        keys_(nb::cast<nb::tuple>(tree.attr("keys"))) {
    for (const nb::handle child : tree.attr("children")) {
      const nb::object key = kind_ == Kind::Dict ? keys_[children_.size()] : nb::cast(children_.size());
      children_.emplace_back(child, place.is_none() ? nb::str(key) : nb::str("{}[{!r}]").format(place, key));
    }
  }

  nb::list flatten(nb::handle value) const {
    nb::list leaves;
    add_leaves(value, leaves);
    return leaves;
  }

  /// For one value of each child.
  nb::list flatten_parts(nb::handle parts) const {
    nb::list leaves;
    add_leaves_of_parts(parts, leaves);
    return leaves;
  }

  /// Takes no more of `leaves` than it needs.
  nb::object unflatten(nb::handle leaves) const { return build(nb::iter(leaves)); }

 private:
  enum class Kind : uint8_t { Array, Key, Fixed, Tuple, List, Dict };

  static Kind kind_named(std::string_view name) {
    static const std::map<std::string_view, Kind> kKinds{
        {"array", Kind::Array}, {"key", Kind::Key},   {"fixed", Kind::Fixed}, {"described", Kind::Fixed},
        {"tuple", Kind::Tuple}, {"list", Kind::List}, {"dict", Kind::Dict}};
    const auto found = kKinds.find(name);
    if (found == kKinds.end()) throw nb::value_error("a pytree has a node of an unknown kind");
    return found->second;
  }

  void add_leaves(nb::handle value, nb::list& leaves) const {
    if (kind_ == Kind::Array) return leaves.append(value);
    if (kind_ == Kind::Key) return leaves.append(tree_.attr("key_data")(value, place_));
    if (kind_ == Kind::Fixed) {
      if (!value.is(value_)) tree_.attr("check_fixed")(value, place_);
      return;
    }
    const nb::object parts = usual_parts(value);
    add_leaves_of_parts(parts ? parts : tree_.attr("parts")(value, place_), leaves);
  }

  void add_leaves_of_parts(nb::handle parts, nb::list& leaves) const {
    auto child = children_.begin();
    for (const nb::handle part : parts) {
      if (child == children_.end()) break;
      child++->add_leaves(part, leaves);
    }
  }

  /// Null unless `value` is just such a container as the example was.
  nb::object usual_parts(nb::handle value) const {
    if (!node_.is_none()) {
      try {
        return nb::hasattr(value, "keys") ? nb::object() : node_.attr("flatten_up_to")(value);
      } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_ValueError)) throw;
        return {};
      }
    }
    const bool is_plain = kind_ == Kind::Dict
                              ? PyDict_CheckExact(value.ptr())
                              : PyTuple_CheckExact(value.ptr()) || PyList_CheckExact(value.ptr());
    if (!is_plain || nb::len(value) != children_.size()) return {};
    if (kind_ != Kind::Dict) return nb::borrow(value);
    nb::list parts;
    for (const nb::handle key : keys_) {
      PyObject* part = PyDict_GetItem(value.ptr(), key.ptr());
      if (part == nullptr) return {};
      parts.append(nb::handle(part));
    }
    return std::move(parts);
  }

  nb::object build(nb::handle leaves) const {
    if (kind_ == Kind::Fixed) return value_;
    if (kind_ == Kind::Array || kind_ == Kind::Key) {
      const nb::object leaf = nb::steal(PyIter_Next(leaves.ptr()));
      if (!leaf && PyErr_Occurred() != nullptr) throw nb::python_error();
      if (!leaf) throw nb::value_error("a pytree has too few leaves");
      return kind_ == Kind::Key ? tree_.attr("as_key")(leaf) : leaf;
    }
    if (kind_ == Kind::Dict && node_.is_none()) {
      nb::dict parts;
      for (size_t i = 0; i < children_.size(); ++i) parts[keys_[i]] = children_[i].build(leaves);
      return std::move(parts);
    }
    nb::list parts;
    for (const Walker& child : children_) parts.append(child.build(leaves));
    if (!node_.is_none()) return node_.attr("unflatten")(parts);
    return kind_ == Kind::List ? nb::object(parts) : nb::tuple(parts);
  }

  nb::object tree_;
  nb::object place_;
  Kind kind_;
  nb::object value_;
  nb::object node_;
  nb::tuple keys_;
  std::vector<Walker> children_;
};

}  // namespace

void bind_trees(nb::module_& module) {
  nb::class_<Walker>(module, "Walker")
      .def(nb::init<nb::handle, nb::handle>(), nb::arg(), nb::arg().none())
      .def("flatten", &Walker::flatten, nb::arg().none())
      .def("flatten_parts", &Walker::flatten_parts)
      .def("unflatten", &Walker::unflatten);
}

}  // namespace ferrule::python
