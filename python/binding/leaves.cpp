// Sorts the leaves of a call of `ferrule.jit`. JAX takes microseconds to put each number or small NumPy array
// on its device, so those travel together, as one array of bytes.
#include "binding.hpp"
#include "numbers.hpp"

namespace ferrule::python {
namespace {

/// A larger array takes JAX no longer than copying it here would.
constexpr Py_ssize_t kMostPackedBytes = 8192;
constexpr size_t kPackedAlignment = 16;
/// In the place of an offset.
constexpr int64_t kApart = -1;
constexpr int64_t kFixed = -2;

/// As `_jit_leaves.py` numbers them.
enum class Kind : uint8_t { JaxArray, HostArray, Number, Other };

class Sorter {
 public:
  explicit Sorter(bool has_64_bits) : has_64_bits_(has_64_bits) {}

  void add(nb::handle leaf, Kind kind) {
    const auto offset = static_cast<int64_t>(bytes_.size());
    if (kind == Kind::Other) {
      fixed_.append(nb::make_tuple(leaf.type(), leaf));
      places_.push_back(kFixed);
    } else if (kind == Kind::Number ? pack_number(leaf) : kind == Kind::HostArray && pack_array(leaf)) {
      forms_.push_back(reinterpret_cast<intptr_t>(leaf.type().ptr()));
      places_.push_back(offset);
    } else {
      apart_.append(leaf);
      places_.push_back(kApart);
    }
  }

  nb::tuple result() const {
    const auto as_bytes = [](const auto& items) {
      return nb::bytes(items.data(), items.size() * sizeof items[0]);
    };
    return nb::make_tuple(as_bytes(places_), as_bytes(forms_), nb::tuple(fixed_), as_bytes(bytes_), apart_);
  }

 private:
  void append(const void* data, size_t count) {
    bytes_.append(static_cast<const char*>(data), count);
    bytes_.resize((bytes_.size() + kPackedAlignment - 1) / kPackedAlignment * kPackedAlignment);
  }

  bool pack_number(nb::handle leaf) {
    const ferrule_type type = PyBool_Check(leaf.ptr())   ? FERRULE_BOOL
                              : PyLong_Check(leaf.ptr()) ? (has_64_bits_ ? FERRULE_I64 : FERRULE_I32)
                                                         : (has_64_bits_ ? FERRULE_F64 : FERRULE_F32);
    uint64_t bits = 0;
    if (!write_number(leaf, type, &bits)) return false;
    append(&bits, sizeof bits);
    forms_.push_back(-type);
    return true;
  }

  /// Only one whose bytes are those that JAX would have.
  bool pack_array(nb::handle leaf) {
    Py_buffer view;
    if (PyObject_GetBuffer(leaf.ptr(), &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
      PyErr_Clear();
      return false;
    }
    const std::string_view format = view.format;
    const bool suits = view.len <= kMostPackedBytes && (has_64_bits_ || view.itemsize < 8) &&
                       format.size() == 1 && format.find_first_of("?bhilqBHILQefd") == 0;
    if (suits) {
      append(view.buf, view.len);
      forms_.insert(forms_.end(), {format[0], view.ndim});
      forms_.insert(forms_.end(), view.shape, view.shape + view.ndim);
    }
    PyBuffer_Release(&view);
    return suits;
  }

  bool has_64_bits_;
  std::vector<int64_t> places_;
  std::vector<int64_t> forms_;  ///< All that the types of the packed leaves follow from.
  nb::list fixed_;
  std::string bytes_;
  nb::list apart_;
};

nb::tuple sort_leaves(const nb::list& leaves, nb::handle kinds, const nb::bytes& fixes_number,
                      bool has_64_bits) {
  if (fixes_number.size() != leaves.size()) throw nb::value_error("each leaf needs a flag");
  Sorter sorter(has_64_bits);
  nb::handle last_type;
  Kind kind = Kind::Other;
  const char* flag = fixes_number.c_str();
  for (const nb::handle leaf : leaves) {
    if (!leaf.type().is(last_type)) kind = static_cast<Kind>(nb::cast<int>(kinds[last_type = leaf.type()]));
    sorter.add(leaf, *flag++ != 0 && kind == Kind::Number ? Kind::Other : kind);
  }
  return sorter.result();
}

}  // namespace

void bind_leaves(nb::module_& module) {
  module.attr("APART") = kApart;
  module.attr("FIXED") = kFixed;
  module.def("sort_leaves", sort_leaves);
}

}  // namespace ferrule::python
