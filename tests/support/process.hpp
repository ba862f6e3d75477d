#pragma once

#include "support/temp_folder.hpp"

#include <csignal>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace shapejit::test {

/// Changes to the environment; an empty optional removes the variable. On a GPU and on the
/// stand-in alike, `{"CUDA_VISIBLE_DEVICES", ""}` makes a machine with no GPU.
using Variables = std::map<std::string, std::optional<std::string>>;

struct ProcessOptions {
  Variables variables{};
  std::string folder{};  ///< The working folder; empty for this process's.
  std::string input{};   ///< The bytes on its standard input.
};

struct ProcessResult {
  int exit_code = 0;  ///< 128 plus the signal's number if one ended it.
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const ProcessResult& result);

/// A running child. It is killed if it is still running when this goes out of scope.
class Process {
 public:
  /// `arguments[0]` is the program, looked up in PATH if it has no slash.
  explicit Process(const std::vector<std::string>& arguments, const ProcessOptions& options = {});
  ~Process();

  [[nodiscard]] int id() const { return id_; }
  void kill(int signal = SIGKILL) const;
  ProcessResult wait();

 private:
  TempFolder streams_;
  int id_ = 0;
};

ProcessResult run_process(const std::vector<std::string>& arguments,
                          const ProcessOptions& options = {});

/// Runs the `shapejit` command.
ProcessResult run_command(std::vector<std::string> arguments, const ProcessOptions& options = {});

/// Changes this process's environment until it goes out of scope.
class ScopedVariables {
 public:
  explicit ScopedVariables(const Variables& changes);
  ScopedVariables(const ScopedVariables&) = delete;
  ScopedVariables& operator=(const ScopedVariables&) = delete;
  ~ScopedVariables();

 private:
  Variables before_;
};

}  // namespace shapejit::test
