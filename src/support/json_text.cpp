#include "support/json_text.hpp"

#include "support/spelling.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace shapejit {
namespace {

constexpr std::size_t none = std::string_view::npos;

void append_utf8(std::string& text, std::uint32_t code) {
  static constexpr std::uint32_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
  const int tail = (code >= 0x80 ? 1 : 0) + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text += static_cast<char>(leads[tail] | code >> 6 * tail);
  for (int part = tail - 1; part >= 0; --part) {
    text += static_cast<char>(0x80U | (code >> 6 * part & 0x3fU));
  }
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) {
    const std::uint32_t first = static_cast<unsigned char>(bytes[at]);
    const std::uint32_t second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8U | second : second << 8U | first;
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    std::uint32_t code = unit(at);
    if (code >> 10U == 0x36 && at + 3 < bytes.size() && unit(at + 2) >> 10U == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3ffU) << 10U | (unit(at) & 0x3ffU));
    }
    append_utf8(text, code);
  }
  return text;
}

/// The length of the string that `text` starts with, quotes included.
std::size_t string_length(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

}  // namespace

std::string to_utf8(std::string_view bytes) {
  const bool little = bytes.starts_with("\xff\xfe") || (bytes.size() > 1 && bytes[1] == 0);
  const bool big = bytes.starts_with("\xfe\xff") || (bytes.size() > 1 && bytes[0] == 0);
  std::string text = little || big ? from_utf16(bytes, big) : std::string(bytes);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

JsonText::JsonText(std::string_view text) : text_(to_utf8(text)) {
  bool after_value = false;
  std::size_t comma = none;
  while (offset_ < text_.size()) {
    if (const std::size_t gap = gap_length(); gap > 0) {
      advance(gap, true);
      continue;
    }
    if (values_.size() > Json::max_values || marks_.size() > 2 * Json::max_values) {
      throw JsonError(place_, "", fmt::format("there are more than {} values", Json::max_values));
    }
    const char letter = text_[offset_];
    if (letter == '\0') throw JsonError(place_, "", "this is not JSON: it holds a zero byte");
    const bool closes = letter == ']' || letter == '}';
    const bool separates = letter == ',' || letter == ':';
    const bool opens = letter == '[' || letter == '{';
    if (closes && comma != none) text_[comma] = ' ';
    comma = letter == ',' && after_value ? offset_ : none;
    after_value = !separates && !opens;

    (closes || separates ? marks_ : values_).push_back({offset_, place_});
    if (letter == '"') {
      advance(string_length(std::string_view(text_).substr(offset_)));
    } else if (closes || separates || opens) {
      advance(1);
    } else {
      read_word();
    }
  }
  if (values_.empty() && marks_.empty()) throw JsonError({}, "", "it is empty");
}

Place JsonText::value_place(std::size_t index) const {
  return index < values_.size() ? values_[index].place : place_;
}

Place JsonText::token_before(std::size_t end) const {
  if (end > text_.size()) return place_;
  Token last{0, {1, 1}};
  for (const auto* tokens : {&values_, &marks_}) {
    for (const Token& token : *tokens) {
      if (token.offset < end && token.offset >= last.offset) last = token;
    }
  }
  return last.place;
}

void JsonText::advance(std::size_t count, bool blank) {
  for (const std::size_t end = offset_ + count; offset_ < end; ++offset_) {
    const char byte = text_[offset_];
    if (byte == '\n' || (byte == '\r' && text_[offset_ + 1] != '\n')) {
      place_ = {place_.line + 1, 1};
    } else if (!is_utf8_continuation(byte)) {
      ++place_.column;
    }
    if (blank) text_[offset_] = ' ';
  }
}

/// The length of the space or comment here; 0 at a token.
std::size_t JsonText::gap_length() const {
  const std::string_view rest = std::string_view(text_).substr(offset_);
  if (rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\r' || rest[0] == '\n') return 1;
  if (rest.starts_with("\xc2\xa0")) return 2;  // A no-break space, as pasted from a web page.
  if (rest.starts_with("//") || rest[0] == '#') {
    return std::min(rest.find_first_of("\r\n"), rest.size());
  }
  if (!rest.starts_with("/*")) return 0;
  const std::size_t end = rest.find("*/", 2);
  if (end == none) throw JsonError(place_, "", "this comment never ends");
  return end + 2;
}

void JsonText::read_word() {
  const std::size_t end = text_.find_first_of(" \t\r\n,:[]{}\"/#\xc2", offset_ + 1);
  const std::size_t length = std::min(end, text_.size()) - offset_;
  const std::string word = normalized(std::string_view(text_).substr(offset_, length));
  if (word.size() == length && (word == "true" || word == "false" || word == "null")) {
    text_.replace(offset_, length, word);
  } else if (word.size() == length && word == "infinity") {  // As Python's json module writes it.
    text_.replace(offset_, length, "\"inf\"   ");
  } else if (text_.find_first_of("-0123456789", offset_) != offset_) {
    throw JsonError(place_, "",
                    fmt::format("this is not JSON: {} is no value; text needs double quotes",
                                Json(text_.substr(offset_, length)).brief()));
  }
  advance(length);
}

}  // namespace shapejit
