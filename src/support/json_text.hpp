#pragma once

#include "support/json.hpp"

#include <string>
#include <string_view>
#include <vector>

namespace shapejit {

constexpr bool is_utf8_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U;
}

/// UTF-8 or UTF-16 as UTF-8 with no byte-order mark. Text that starts with an ASCII letter needs
/// no mark, since a zero byte gives UTF-16 away.
std::string to_utf8(std::string_view bytes);

/// Turns JSON as people save it into strict JSON, and remembers where each token was.
class JsonText {
 public:
  /// Throws JsonError for a comment that never ends, or for too many values.
  explicit JsonText(std::string_view text);

  [[nodiscard]] const std::string& strict() const { return text_; }

  /// The place of the nth key or value.
  [[nodiscard]] Place value_place(std::size_t index) const;

  /// The place of the token that holds, or last precedes, the byte before `end`.
  [[nodiscard]] Place token_before(std::size_t end) const;

 private:
  struct Token {
    std::size_t offset;
    Place place;
  };

  /// Moves past `count` bytes, and turns them into spaces if asked.
  void advance(std::size_t count, bool blank = false);
  [[nodiscard]] std::size_t gap_length() const;
  void read_word();

  std::string text_;
  std::vector<Token> values_;
  std::size_t offset_ = 0;
  Place place_{1, 1};
  std::vector<Token> marks_;  ///< Commas, colons and closing brackets.
};

}  // namespace shapejit
