#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace shapejit::cache {

/// A 128-bit digest. It guards against accidents, not against forgery.
struct Key {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  /// Empty unless `text` is as `hex` writes it.
  [[nodiscard]] static std::optional<Key> parse(std::string_view text);
  /// 32 lower-case hexadecimal digits.
  [[nodiscard]] std::string hex() const;

  auto operator<=>(const Key&) const = default;
};

/// Digests a list of values. Lists that differ only in where a text ends give different keys.
class Hasher {
 public:
  Hasher& add(std::string_view text);
  Hasher& add(std::int64_t number);
  Hasher& add(const Key& key);

  [[nodiscard]] Key finish() const;

 private:
  std::string bytes_;
};

[[nodiscard]] std::uint64_t checksum(std::string_view bytes);

}  // namespace shapejit::cache

template <>
struct std::hash<shapejit::cache::Key> {
  std::size_t operator()(const shapejit::cache::Key& key) const noexcept { return key.low; }
};
