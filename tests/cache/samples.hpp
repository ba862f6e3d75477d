#pragma once

#include "cache/entry.hpp"

#include <shapejit/error.hpp>

#include <gmock/gmock.h>

#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <string>

namespace shapejit::cache {

/// Entries of different numbers differ in key and cubin, and are equally long.
inline Entry sample_entry(int number, std::size_t cubin_bytes = 900) {
  return {.key = Hasher().add(number).finish(),
          .label = "sample",
          .lowered_name = "_Z6samplev",
          .architecture = 90,
          .compiler = {13, 0},
          .registers = 32,
          .spill_bytes = 4,
          .general = true,
          .parameter_sizes = {8, 24},
          .cubin = std::string(cubin_bytes, static_cast<char>(number))};
}

inline auto fails_with(const std::string& words) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(words));
}

/// Runs `body` in a child process, which exits with 0 if it returns true.
inline pid_t start_child(const std::function<bool()>& body) {
  const pid_t child = ::fork();
  if (child != 0) return child;
  try {
    ::_exit(body() ? 0 : 1);
  } catch (...) {
    ::_exit(2);
  }
}

inline bool succeeds(pid_t child) {
  int status = 0;
  return ::waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

}  // namespace shapejit::cache
