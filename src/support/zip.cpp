#include "support/zip.hpp"

#include <zip.h>

#include <array>
#include <ctime>

#include "support/error.hpp"
#include "support/limits.hpp"

namespace ferrule {
namespace {

constexpr std::string_view kEndOfDirectory = "PK\5\6";
constexpr size_t kEndOfDirectoryBytes = 22;

/// ZIP stores local time, so a fixed local date gives the same bytes in every time zone.
std::time_t fixed_date() {
  std::tm date{.tm_hour = 12, .tm_mday = 1, .tm_year = 80, .tm_isdst = -1};
  return std::mktime(&date);
}

}  // namespace

bool looks_like_zip(std::string_view bytes) {
  return bytes.starts_with("PK\3\4") || bytes.starts_with(kEndOfDirectory);
}

/// The bytes as libzip reads them. It does not tell where an entry lies, but its reading position does.
struct ZipReader::Source {
  std::string_view bytes;
  uint64_t position = 0;
  zip_error_t error{};

  static zip_int64_t serve(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    Source& source = *static_cast<Source*>(state);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_TELL: return static_cast<zip_int64_t>(source.position);
      case ZIP_SOURCE_ERROR: return zip_error_to_data(&source.error, data, length);
      case ZIP_SOURCE_READ:
        length = source.bytes.copy(static_cast<char*>(data), length, source.position);
        source.position += length;
        return static_cast<zip_int64_t>(length);
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t to =
            zip_source_seek_compute_offset(source.position, source.bytes.size(), data, length, &source.error);
        if (to >= 0) source.position = to;
        return to < 0 ? -1 : 0;
      }
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = source.bytes.size();
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      default: return 0;
    }
  }
};

ZipReader::ZipReader(std::string_view bytes) : source_(std::make_shared<Source>(Source{bytes})) {
  zip_source_t* source = zip_source_function_create(Source::serve, source_.get(), nullptr);
  FERRULE_CHECK(source != nullptr);
  zip_t* archive = zip_open_from_source(source, ZIP_RDONLY, nullptr);
  if (archive == nullptr) {
    zip_source_free(source);
    fail("the ZIP archive is truncated or damaged; copy or write it again");
  }
  archive_.reset(archive, zip_discard);
  limits::Unfolding unfolding(bytes.size());
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    const char* name = zip_get_name(archive, i, 0);
    names_.emplace_back(name != nullptr ? name : "");
    unfolding.add(length(i));
  }
}

uint64_t ZipReader::length(size_t index) const {
  zip_stat_t status;
  return zip_stat_index(archive_.get(), index, 0, &status) == 0 ? status.size : 0;
}

void ZipReader::stream(size_t index, const std::function<void(std::string_view)>& take) const {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive_.get(), index, 0),
                                                               zip_fclose);
  if (!file) fail("cannot read the entry '{}': {}", names_.at(index), zip_strerror(archive_.get()));
  std::array<char, 1 << 16> buffer{};
  uint64_t left = length(index);
  while (const zip_int64_t count = zip_fread(file.get(), buffer.data(), buffer.size())) {
    if (count < 0 || count > left) {
      fail("the entry '{}' is damaged ({}); copy or write the file again", names_.at(index),
           count < 0 ? zip_file_strerror(file.get()) : "it is longer than the archive says");
    }
    left -= count;
    take({buffer.data(), static_cast<size_t>(count)});
  }
}

std::string ZipReader::read(size_t index) const {
  // Memory grows with what is really there, not with the length that the archive declares.
  std::string bytes;
  stream(index, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::optional<std::string_view> ZipReader::locate(size_t index) const {
  zip_stat_t status;
  if (zip_stat_index(archive_.get(), index, 0, &status) != 0 || status.comp_method != ZIP_CM_STORE)
    return std::nullopt;
  size_t length = 0;
  stream(index, [&](std::string_view piece) { length += piece.size(); });
  if (length > source_->position) return std::nullopt;
  return source_->bytes.substr(source_->position - length, length);
}

std::string write_zip(const std::vector<std::pair<std::string, std::string>>& entries) {
  if (entries.empty()) {  // libzip writes nothing for an empty archive.
    return std::string(kEndOfDirectory).append(kEndOfDirectoryBytes - kEndOfDirectory.size(), '\0');
  }
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> output(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  zip_source_keep(output.get());  // The archive takes one reference.
  zip_t* archive = zip_open_from_source(output.get(), ZIP_TRUNCATE, nullptr);
  FERRULE_CHECK(archive != nullptr);
  for (const auto& [name, bytes] : entries) {
    const zip_int64_t index = zip_file_add(
        archive, name.c_str(), zip_source_buffer(archive, bytes.data(), bytes.size(), 0), ZIP_FL_ENC_GUESS);
    if (index < 0) fail("cannot store an entry called '{}': {}", name, zip_strerror(archive));
    zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
    zip_file_set_mtime(archive, index, fixed_date(), 0);
  }
  zip_stat_t status;
  FERRULE_CHECK(zip_close(archive) == 0 && zip_source_stat(output.get(), &status) == 0);
  std::string bytes(status.size, '\0');
  FERRULE_CHECK(zip_source_open(output.get()) == 0);
  FERRULE_CHECK(zip_source_read(output.get(), bytes.data(), bytes.size()) == bytes.size());
  zip_source_close(output.get());
  return bytes;
}

}  // namespace ferrule
