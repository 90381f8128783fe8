// The layout of as much of XLA's foreign function interface, version 0.1, as a handler on the CPU reads.
// Later versions only add to the ends of these structures.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ferrule::python::xla {

constexpr int kMajorVersion = 0;
constexpr int kMinorVersion = 1;
constexpr int kMetadataExtension = 1;
constexpr int kInvalidArgument = 3;
constexpr int kScalarAttribute = 3;
constexpr int kU64 = 9;

struct Extension {
  size_t struct_size;
  int type;
  Extension* next;
};

struct Header {
  size_t struct_size;
  Extension* extensions;
};

struct Version {
  Header header;
  int major;
  int minor;
};

struct Metadata {
  size_t struct_size;
  Version version;
  uint32_t traits;
};

struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

struct Failure;

struct FailureArguments {
  Header header;
  const char* message;
  int code;
};

struct Api {
  Header header;
  Version version;
  const void* internal;
  Failure* (*make_failure)(FailureArguments*);
};

struct Buffer {
  Header header;
  int element_type;
  void* data;
};

struct Buffers {
  Header header;
  int64_t count;
  const int* kinds;
  Buffer** items;
};

struct Scalar {
  int element_type;
  const void* value;
};

struct Attributes {
  Header header;
  int64_t count;
  const int* kinds;
  const void* names;
  void** items;
};

struct CallFrame {
  Header header;
  const Api* api;
  void* context;
  int stage;
  Buffers operands;
  Buffers results;
  Attributes attributes;
};

}  // namespace ferrule::python::xla
