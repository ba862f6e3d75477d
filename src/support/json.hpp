#pragma once

#include <shapejit/error.hpp>

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace shapejit {

/// Where something starts in a text, from 1. Line 0 is no place.
struct Place {
  int line = 0;
  int column = 0;
};

struct JsonMember;

/// A JSON value that knows where it was read. Objects keep their order.
class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<JsonMember>;
  using Value =
      std::variant<std::nullptr_t, bool, std::int64_t, double, std::string, Array, Object>;

  static constexpr std::size_t max_depth = 32;
  static constexpr std::size_t max_values = 4'000'000;

  Json();
  Json(bool value);
  Json(std::int64_t value);
  template <std::integral Integer>
  Json(Integer value) : Json(static_cast<std::int64_t>(value)) {}
  Json(double value);
  Json(std::string value);
  Json(std::string_view value);
  Json(const char* value);
  Json(Array value);
  Json(Object value);
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  /// Reads JSON as people save it: UTF-8 or UTF-16, with comments, trailing commas, and `true`,
  /// `false` and `null` in any letter case. Throws JsonError, also for a repeated key.
  [[nodiscard]] static Json parse(std::string_view text);

  /// On one line, or indented. Infinities become "inf" and "-inf".
  [[nodiscard]] std::string dump(bool indented = false) const;

  /// For messages: a short form of the value.
  [[nodiscard]] std::string brief() const;

  template <class T>
  [[nodiscard]] const T* get_if() const noexcept {
    return std::get_if<T>(&value_);
  }
  template <class T>
  [[nodiscard]] T* get_if() noexcept {
    return std::get_if<T>(&value_);
  }
  [[nodiscard]] bool is_null() const noexcept { return value_.index() == 0; }

  /// Null unless this is an object with that key.
  [[nodiscard]] const Json* find(std::string_view key) const noexcept;

  /// Appends a member to an object.
  void add(std::string_view key, Json value);

  [[nodiscard]] Place place() const noexcept { return place_; }
  void set_place(Place place) noexcept { place_ = place; }

  /// Places are not compared.
  bool operator==(const Json& other) const;

 private:
  Value value_;
  Place place_;
};

struct JsonMember {
  std::string key;
  Json value;
  Place place{};  ///< Of the key.

  bool operator==(const JsonMember& other) const {
    return key == other.key && value == other.value;
  }
};

/// Bad input at a place. The message lacks the place, since only the caller knows the file.
class JsonError : public InputError {
 public:
  JsonError(Place place, std::string_view field, const std::string& message,
            ErrorCode code = ErrorCode::invalid_file)
      : InputError(code, std::string(field), message), place_(place) {}

  [[nodiscard]] Place place() const noexcept { return place_; }

  /// Throws an InputError that reads "<origin>:<line>:<column>: <message>".
  [[noreturn]] void rethrow_in(std::string_view origin) const;

 private:
  Place place_;
};

}  // namespace shapejit
