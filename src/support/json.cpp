#include "support/json.hpp"

#include "support/json_text.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <limits>
#include <set>

namespace shapejit {
namespace {

using Library = nlohmann::ordered_json;

/// Receives the parser's events. The nth key or value is at the nth of the text's places.
class Builder {
 public:
  explicit Builder(const JsonText& text) : text_(text) {}

  Json take() { return std::move(root_); }

  bool null() { return scalar({}); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(std::int64_t value) { return scalar(value); }
  // An integer past 64 signed bits stays text, so that no reader takes it for a rounded real.
  bool number_unsigned(std::uint64_t value) {
    const bool fits = value <= std::uint64_t{std::numeric_limits<std::int64_t>::max()};
    return scalar(fits ? Json(value) : Json(std::to_string(value)));
  }
  bool number_float(double value, const std::string& text) {
    return scalar(text.find_first_of(".eE") == std::string::npos ? Json(text) : Json(value));
  }
  bool string(std::string& value) { return scalar(std::move(value)); }
  static bool binary(Library::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Json::Object{}); }
  bool start_array(std::size_t /*size*/) { return open(Json::Array{}); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    const Place place = next_place();
    Level& level = levels_.back();
    if (!level.keys.insert(name).second) {
      throw JsonError(place, name, fmt::format("the key {} is repeated", Json(name).brief()));
    }
    level.value.get_if<Json::Object>()->push_back({std::move(name), {}, place});
    return true;
  }

  [[noreturn]] bool parse_error(std::size_t end, const std::string& /*token*/,
                                const std::exception& error) const {
    // The library's message starts with its own code and place, and may quote a long token.
    std::string_view reason = error.what();
    const std::size_t dash = reason.find(" - ");
    reason.remove_prefix(dash != std::string_view::npos ? dash + 3 : reason.find("] ") + 2);
    reason = reason.substr(0, std::min(reason.find("; last read"), std::size_t{120}));
    throw JsonError(text_.token_before(end), "", fmt::format("this is not JSON: {}", reason));
  }

 private:
  struct Level {
    Json value;
    std::set<std::string> keys{};
  };

  Place next_place() { return text_.value_place(count_++); }

  bool scalar(Json value) {
    value.set_place(next_place());
    return attach(std::move(value));
  }

  bool open(Json value) {
    value.set_place(next_place());
    if (levels_.size() == Json::max_depth) {
      throw JsonError(value.place(), "",
                      fmt::format("lists and objects nest more than {} deep", Json::max_depth));
    }
    levels_.push_back({std::move(value)});
    return true;
  }

  bool close() {
    Json value = std::move(levels_.back().value);
    levels_.pop_back();
    return attach(std::move(value));
  }

  bool attach(Json value) {
    if (levels_.empty()) {
      root_ = std::move(value);
    } else if (auto* items = levels_.back().value.get_if<Json::Array>()) {
      items->push_back(std::move(value));
    } else {
      levels_.back().value.get_if<Json::Object>()->back().value = std::move(value);
    }
    return true;
  }

  const JsonText& text_;
  std::size_t count_ = 0;
  std::vector<Level> levels_;
  Json root_;
};

Library to_library(const Json& json) {
  if (const auto* flag = json.get_if<bool>()) return *flag;
  if (const auto* integer = json.get_if<std::int64_t>()) return *integer;
  if (const auto* text = json.get_if<std::string>()) return *text;
  if (const auto* real = json.get_if<double>()) {
    return std::isfinite(*real) ? Library(*real) : Library(fmt::format("{}", *real));
  }
  Library result;
  if (const auto* items = json.get_if<Json::Array>()) {
    result = Library::array();
    for (const Json& item : *items) result.push_back(to_library(item));
  } else if (const auto* members = json.get_if<Json::Object>()) {
    result = Library::object();
    // Appending skips the map's linear search for an equal key.
    auto& object = result.get_ref<Library::object_t&>();
    object.reserve(members->size());
    for (const JsonMember& member : *members) {
      object.emplace_back(member.key, to_library(member.value));
    }
  }
  return result;
}

}  // namespace

Json::Json() = default;
Json::Json(bool value) : value_(value) {}
Json::Json(std::int64_t value) : value_(value) {}
Json::Json(double value) : value_(value) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(std::string_view value) : value_(std::string(value)) {}
Json::Json(const char* value) : value_(std::string(value)) {}
Json::Json(Array value) : value_(std::move(value)) {}
Json::Json(Object value) : value_(std::move(value)) {}
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json& Json::operator=(const Json& other) = default;
Json& Json::operator=(Json&& other) noexcept = default;
Json::~Json() = default;

Json Json::parse(std::string_view text) {
  const JsonText clean(text);
  Builder builder(clean);
  Library::sax_parse(clean.strict(), &builder);
  return builder.take();
}

std::string Json::dump(bool indented) const {
  return to_library(*this).dump(indented ? 2 : -1, ' ', false, Library::error_handler_t::replace);
}

std::string Json::brief() const {
  std::size_t length = 60;
  std::string text = dump();
  if (text.size() <= length) return text;
  while (is_utf8_continuation(text[length])) --length;
  return text.substr(0, length) + "...";
}

const Json* Json::find(std::string_view key) const noexcept {
  if (const auto* members = get_if<Object>()) {
    for (const JsonMember& member : *members) {
      if (member.key == key) return &member.value;
    }
  }
  return nullptr;
}

void Json::add(std::string_view key, Json value) {
  std::get<Object>(value_).push_back({std::string(key), std::move(value)});
}

bool Json::operator==(const Json& other) const { return value_ == other.value_; }

void JsonError::rethrow_in(std::string_view origin) const {
  const std::string place =
      place_.line == 0 ? "" : fmt::format(":{}:{}", place_.line, place_.column);
  throw InputError(code(), field(), fmt::format("{}{}: {}", origin, place, what()));
}

}  // namespace shapejit
