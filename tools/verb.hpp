#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

/// The verbs as data. Only `command_line.cpp` sees the parser library.
namespace shapejit::tools {

inline constexpr int exit_success = 0;
inline constexpr int exit_failure = 1;    ///< Something failed while working.
inline constexpr int exit_bad_input = 2;  ///< Bad usage or bad input.

struct Flag {
  /// "-o,--output", or a name in capitals for a positional argument.
  std::string names;
  /// A number must be at least 1. A list takes the flag any number of times.
  std::variant<bool*, std::int64_t*, std::string*, std::vector<std::string>*> target;
  std::string help;
  std::string value_name{};  ///< Such as "FILE".
  bool required = false;
  /// For a list: whether a word that follows one of its values is another value.
  bool (*continues)(std::string_view word) = nullptr;
  bool value_is_optional = false;  ///< For a list: the flag alone gives "true".
  bool once = false;               ///< For a list: the flag itself may not be repeated.
  std::string group = "Options";
};

struct Verb {
  std::string name;
  std::string summary;
  std::vector<Flag> flags{};  ///< Besides `--json`, which every verb takes.
  /// Gives the exit code. It owns what the flags point to. An InputError exits with 2, and any
  /// other exception with 1.
  std::function<int(bool json)> run{};
  std::vector<Verb> verbs{};  ///< For a verb such as `cache`, which has no `run` of its own.
};

/// Parses the arguments, and runs the verb that they name or prints help.
int dispatch(const std::vector<Verb>& verbs, std::vector<std::string> arguments);

// Each is defined in the file of its name.
Verb warm_verb();
Verb precompile_verb();
Verb run_verb();
Verb bench_verb();
Verb tune_verb();
Verb explain_verb();
Verb cache_verb();
Verb doctor_verb();
Verb schema_verb();

}  // namespace shapejit::tools
