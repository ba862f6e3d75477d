#pragma once

#include "cache/key.hpp"

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shapejit::cache {

struct CompilerVersion {
  int major = 0;
  int minor = 0;

  /// Such as "13.0".
  [[nodiscard]] std::string to_string() const;

  auto operator<=>(const CompilerVersion&) const = default;
};

/// One compiled kernel. The disk store and bundles hold it in this form, version 1, in the
/// encoding of `bytes.hpp`:
///
///     "SJKERNEL", u32 version, key, text label, text lowered_name, u32 architecture,
///     u32 compiler major, u32 compiler minor, u32 registers, u32 spill_bytes, u32 general,
///     u32 count, that many u32 parameter sizes, text cubin, u64 checksum of all before it
struct Entry {
  Key key{};
  std::string label{};         ///< A readable name for listings.
  std::string lowered_name{};  ///< The kernel's symbol in the cubin.
  int architecture = 0;
  CompilerVersion compiler{};
  int registers = 0;
  int spill_bytes = 0;
  bool general = false;
  std::vector<std::uint32_t> parameter_sizes{};
  std::string cubin{};

  bool operator==(const Entry&) const = default;
};

/// No longer entry is written or read.
inline constexpr std::size_t max_entry_bytes = std::size_t{256} << 20;

/// Throws an `io_failed` Error past `max_entry_bytes`.
[[nodiscard]] std::string encode(const Entry& entry);

/// Empty if the bytes are damaged or of another version.
[[nodiscard]] std::optional<Entry> decode_entry(std::string_view bytes);

}  // namespace shapejit::cache
