#pragma once

#include "cache/key.hpp"

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

// The encoding of every binary format here: integers are little-endian, a key is its high and
// its low u64, and a text is a u32 length and that many bytes.

namespace shapejit::cache {

class ByteWriter {
 public:
  ByteWriter& raw(std::string_view bytes) {
    bytes_ += bytes;
    return *this;
  }
  ByteWriter& u32(std::integral auto value) {
    return integer(static_cast<std::uint32_t>(value), 4);
  }
  ByteWriter& u64(std::uint64_t value) { return integer(value, 8); }
  ByteWriter& key(const Key& value) { return u64(value.high).u64(value.low); }
  ByteWriter& text(std::string_view value) { return u32(value.size()).raw(value); }

  /// Appends the checksum of all that was written, and gives up the bytes.
  [[nodiscard]] std::string seal() { return std::move(u64(checksum(bytes_)).bytes_); }
  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  ByteWriter& integer(std::uint64_t value, int width) {
    for (int index = 0; index < width; ++index) bytes_ += static_cast<char>(value >> (8 * index));
    return *this;
  }

  std::string bytes_;
};

/// Reading past the end gives zeros and empty texts, so one check at the end is enough.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  /// Reads what `ByteWriter::seal` gave. If the checksum is wrong, there is nothing to read.
  static ByteReader unseal(std::string_view bytes) {
    ByteReader reader(bytes);
    const std::string_view body = reader.raw(bytes.size() - std::min(bytes.size(), std::size_t{8}));
    if (reader.u64() == checksum(body) && reader.ok()) return ByteReader(body);
    reader.ok_ = false;
    return reader;
  }

  std::string_view raw(std::size_t size) {
    if (size > rest_.size()) ok_ = false;
    if (!ok_) return {};
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }
  std::uint32_t u32() { return static_cast<std::uint32_t>(integer(4)); }
  int i32() { return static_cast<int>(u32()); }
  std::uint64_t u64() { return integer(8); }
  Key key() { return {.high = u64(), .low = u64()}; }
  std::string_view text() { return raw(u32()); }

  [[nodiscard]] bool ok() const { return ok_; }
  /// Whether every byte was read, and no more.
  [[nodiscard]] bool finished() const { return ok_ && rest_.empty(); }

 private:
  std::uint64_t integer(std::size_t width) {
    std::uint64_t value = 0;
    int shift = 0;
    for (const char byte : raw(width)) {
      value |= std::uint64_t{static_cast<unsigned char>(byte)} << shift;
      shift += 8;
    }
    return value;
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace shapejit::cache
