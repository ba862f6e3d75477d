#pragma once

#include <shapejit/export.hpp>

#include <stdexcept>
#include <string>

namespace shapejit {

/// Why a call failed. The numbers never change; later releases may add codes.
enum class ErrorCode {
  invalid_problem = 1,   ///< A field of a problem is impossible or past a limit.
  invalid_argument = 2,  ///< A launch argument, an option or a setting is wrong.
  invalid_file = 3,      ///< An input file is missing, malformed or does not match.
  no_driver = 4,         ///< No NVIDIA driver, or no GPU.
  no_compiler = 5,       ///< No usable NVRTC.
  compile_failed = 6,    ///< NVRTC rejected a kernel; the message holds its log.
  driver_failed = 7,     ///< A driver call failed.
  cache_miss = 8,        ///< A kernel is stored nowhere, and compiling is not allowed.
  io_failed = 9,         ///< A file or folder could not be written.
  check_failed = 10,     ///< A result differed from the one it was checked against.
};

/// The base of every exception that shapejit throws.
class SHAPEJIT_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

/// Bad input: the same call fails again until the input changes.
class SHAPEJIT_API InputError : public Error {
 public:
  InputError(ErrorCode code, std::string field, const std::string& message)
      : Error(code, message), field_(std::move(field)) {}

  /// The field, argument or setting at fault; empty when there is no single one.
  [[nodiscard]] const std::string& field() const noexcept { return field_; }

 private:
  std::string field_;
};

}  // namespace shapejit
