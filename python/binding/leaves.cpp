// Sorts the leaves of a call of `ferrule.jit`. JAX takes longer to pass a number or a small array to XLA than
// a copy takes, so those travel together, as one array of bytes.
#include <algorithm>
#include <bit>
#include <unordered_map>

#include "binding.hpp"
#include "numbers.hpp"
#include "support/error.hpp"

namespace ferrule::python {
namespace {

constexpr Py_ssize_t kMostPackedBytes = 8192;
constexpr size_t kPackedAlignment = 16;
/// Fewer of JAX's own arrays would not repay the one that holds them.
constexpr size_t kLeavesWorthPacking = 16;
/// In the place of an offset.
constexpr int64_t kApart = -1;
constexpr int64_t kFixed = -2;

// As `_jit_leaves.py` numbers them.
enum class Kind : uint8_t { CpuArray, OtherArray, HostArray, Number, Other };
enum class Role : uint8_t { Plain, FixesNumber, Donated };

/// One of JAX's arrays that is packed.
struct Small {
  nb::object array;
  int64_t type = 0;   ///< The address of its abstract value.
  int64_t count = 0;  ///< Of bytes.
  const char* data = nullptr;
};

/// It may still be computed.
struct Awaited {
  size_t position;
  size_t offset;
  Small small;
};

struct Sorted {
  std::vector<int64_t> places;
  std::vector<int64_t> forms;  ///< All that the types of the packed leaves follow from.
  nb::list fixed;
  std::string bytes;
  nb::list apart;
  std::vector<Awaited> awaited;

  char* extend(size_t count) {
    const size_t offset = bytes.size();
    bytes.resize(offset + (count + kPackedAlignment - 1) / kPackedAlignment * kPackedAlignment);
    return &bytes[offset];
  }
};

/// For the calls with one structure.
class Sorter {
 public:
  Sorter(nb::object kinds, nb::object wait, size_t leaf_count)
      : kinds_(std::move(kinds)), wait_(std::move(wait)), first_(leaf_count) {}

  nb::tuple sort(const nb::list& leaves, const nb::bytes& roles, bool has_64_bits) {
    FERRULE_CHECK(leaves.size() == first_.size() && roles.size() == first_.size());
    Sorted sorted;
    const char* next_role = roles.c_str();
    for (const nb::handle leaf : leaves) {
      const auto role = static_cast<Role>(*next_role++);
      const auto kind = static_cast<Kind>(fact(leaf.type(), [&] { return kinds_[leaf.type()]; }));
      int64_t place = std::ssize(sorted.bytes);
      if (kind == Kind::Other || (kind == Kind::Number && role == Role::FixesNumber)) {
        sorted.fixed.append(nb::make_tuple(leaf.type(), key_of(leaf)));
        place = kFixed;
      } else if (!(kind == Kind::Number ? pack_number(leaf, has_64_bits, sorted)
                   : kind == Kind::HostArray
                       ? pack_host_array(leaf, has_64_bits, sorted)
                       : kind == Kind::CpuArray && role != Role::Donated &&
                             leaves.size() >= kLeavesWorthPacking && reserve(leaf, sorted))) {
        sorted.apart.append(leaf);
        place = kApart;
      }
      sorted.places.push_back(place);
    }
    copy_awaited(sorted);
    const auto as_bytes = [](const auto& items) {
      return nb::bytes(items.data(), items.size() * sizeof items[0]);
    };
    return nb::make_tuple(as_bytes(sorted.places), as_bytes(sorted.forms), nb::tuple(sorted.fixed),
                          as_bytes(sorted.bytes), sorted.apart);
  }

 private:
  /// A number that is found once for each object. The object is kept, so its address can stand for it.
  template <class Find>
  int64_t fact(nb::handle object, const Find& find) {
    if (const auto known = facts_.find(object.ptr()); known != facts_.end()) return known->second.second;
    const auto number = nb::cast<int64_t>(find());
    facts_[object.ptr()] = {nb::borrow(object), number};
    return number;
  }

  static int64_t address_of(nb::handle object) { return reinterpret_cast<intptr_t>(object.ptr()); }

  /// To Python, 0.0 equals -0.0, and a NaN nothing at all.
  static nb::object key_of(nb::handle leaf) {
    if (PyFloat_Check(leaf.ptr())) return nb::int_(std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(leaf.ptr())));
    return PyComplex_Check(leaf.ptr()) ? nb::repr(leaf) : nb::borrow(leaf);
  }

  static bool pack_number(nb::handle leaf, bool has_64_bits, Sorted& sorted) {
    const ferrule_type type = PyBool_Check(leaf.ptr())   ? FERRULE_BOOL
                              : PyLong_Check(leaf.ptr()) ? (has_64_bits ? FERRULE_I64 : FERRULE_I32)
                                                         : (has_64_bits ? FERRULE_F64 : FERRULE_F32);
    uint64_t bits = 0;
    if (!write_number(leaf, type, &bits)) return false;
    std::memcpy(sorted.extend(sizeof bits), &bits, sizeof bits);
    sorted.forms.insert(sorted.forms.end(), {address_of(leaf.type()), type});
    return true;
  }

  /// Only one whose bytes are those that JAX would have.
  static bool pack_host_array(nb::handle leaf, bool has_64_bits, Sorted& sorted) {
    Py_buffer view;
    if (PyObject_GetBuffer(leaf.ptr(), &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) {
      PyErr_Clear();
      return false;
    }
    const std::string_view format = view.format;
    const bool suits = view.len <= kMostPackedBytes && (has_64_bits || view.itemsize < 8) &&
                       format.size() == 1 && format.find_first_of("?bhilqBHILQefd") == 0;
    if (suits) {
      std::copy_n(static_cast<const char*>(view.buf), view.len, sorted.extend(view.len));
      sorted.forms.insert(sorted.forms.end(), {address_of(leaf.type()), format[0], view.ndim});
      sorted.forms.insert(sorted.forms.end(), view.shape, view.shape + view.ndim);
    }
    PyBuffer_Release(&view);
    return suits;
  }

  /// With one device, an array that is not committed lies whole on it, row by row.
  bool reserve(nb::handle leaf, Sorted& sorted) {
    const size_t position = sorted.places.size();
    if (const Small& first = first_[position]; first.array.is(leaf) && leaf.attr(deleted_)().is(Py_False)) {
      std::copy_n(first.data, first.count, sorted.extend(first.count));
      sorted.forms.push_back(first.type);
      return true;
    }
    if (!leaf.attr(committed_).is(Py_False)) return false;
    const nb::object type = leaf.attr(aval_);
    const int64_t count = fact(type, [&] { return leaf.attr("nbytes"); });
    if (count > kMostPackedBytes) return false;
    sorted.awaited.push_back({position, sorted.bytes.size(), {nb::borrow(leaf), address_of(type), count}});
    sorted.extend(count);
    sorted.forms.push_back(address_of(type));
    return true;
  }

  void copy_awaited(Sorted& sorted) {
    if (sorted.awaited.empty()) return;
    nb::list arrays;
    for (const Awaited& each : sorted.awaited) arrays.append(each.small.array);
    wait_(arrays);
    for (auto& [position, offset, small] : sorted.awaited) {
      small.data = static_cast<const char*>(PyLong_AsVoidPtr(small.array.attr(pointer_)().ptr()));
      std::copy_n(small.data, small.count, &sorted.bytes[offset]);
      // To keep the arrays of a state would only free them later, when they have left the caches.
      if (Small& first = first_[position]; first.type == 0) {
        first = std::move(small);
      } else {
        first.array = nb::object();
      }
    }
  }

  static nb::object interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

  nb::object kinds_;
  nb::object wait_;
  nb::object committed_ = interned("_committed");
  nb::object aval_ = interned("aval");
  nb::object deleted_ = interned("is_deleted");
  nb::object pointer_ = interned("unsafe_buffer_pointer");
  std::unordered_map<PyObject*, std::pair<nb::object, int64_t>> facts_;
  /// By position, until another comes there. A model's arrays come with every call, and cannot change.
  std::vector<Small> first_;
};

}  // namespace

void bind_leaves(nb::module_& module) {
  module.attr("APART") = kApart;
  module.attr("FIXED") = kFixed;
  nb::class_<Sorter>(module, "Sorter")
      .def(nb::init<nb::object, nb::object, size_t>())
      .def("sort", &Sorter::sort);
}

}  // namespace ferrule::python
