// A checksum or a length would refuse nearly every mutation of a file, so inputs may leave them to these.
#pragma once

#include <string>
#include <string_view>

namespace ferrule::fuzz {

/// A ZIP archive of the entries in a listing. Each begins with a line "==> NAME"; the line break before that
/// is no part of the entry above.
std::string zip_of_listing(std::string_view listing);

/// A safetensors file, if `bytes` is a bare JSON header; else `bytes`.
std::string with_header_length(std::string_view bytes);

struct SavedModelFiles {
  std::string graph;
  std::string index;
  std::string data;
};

/// From a protobuf message. 1 is the graph and 3 the variables' data. 2 is the index, or else 4 is the one
/// block of entries in it.
SavedModelFiles saved_model_of(std::string_view message);

}  // namespace ferrule::fuzz
