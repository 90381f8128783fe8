// Protobuf without a schema. Damage throws protozero::exception.
#pragma once

#include <map>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

#include "support/tensor.hpp"
#include "support/utility.hpp"

namespace ferrule::import {

/// One level of a message, by field number. A missing field is zero or empty.
class Message {
 public:
  explicit Message(std::string_view bytes) {
    for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
      const int number = static_cast<int>(reader.tag());
      switch (reader.wire_type()) {
        case protozero::pbf_wire_type::varint: integers_[number].push_back(reader.get_int64()); break;
        case protozero::pbf_wire_type::fixed32: integers_[number].push_back(reader.get_fixed32()); break;
        case protozero::pbf_wire_type::length_delimited: {
          const protozero::data_view view = reader.get_view();
          parts_[number].emplace_back(view.data(), view.size());
          break;
        }
        default: reader.skip();
      }
    }
  }

  bool has(int field) const { return parts_.contains(field) || integers_.contains(field); }
  int64_t integer(int field) const { return integers_.contains(field) ? integers_.at(field).back() : 0; }
  std::string_view bytes(int field) const { return parts_.contains(field) ? parts_.at(field).back() : ""; }
  Message message(int field) const { return Message(bytes(field)); }
  std::vector<std::string_view> parts(int field) const {
    return parts_.contains(field) ? parts_.at(field) : std::vector<std::string_view>{};
  }

  Dims integers(int field) const {
    Dims all = integers_.contains(field) ? integers_.at(field) : Dims{};
    for (const std::string_view packed : parts(field)) {
      const char* const end = packed.data() + packed.size();
      for (const char* at = packed.data(); at != end;)
        all.push_back(static_cast<int64_t>(protozero::decode_varint(&at, end)));
    }
    return all;
  }

  /// The integer `inner` of each message in the list `field`.
  Dims column(int field, int inner) const {
    return map_each(parts(field), [&](std::string_view part) { return Message(part).integer(inner); });
  }

 private:
  std::map<int, Dims> integers_;
  std::map<int, std::vector<std::string_view>> parts_;
};

}  // namespace ferrule::import
