#pragma once

#include <shapejit/error.hpp>

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

namespace shapejit::deploy {

/// What one task gave, in a form that can pass between processes.
struct Outcome {
  std::string text;  ///< What it returned, or the message of what it threw.
  std::optional<ErrorCode> error{};
};

using Work = std::function<std::string(std::size_t task)>;
using Done = std::function<void(std::size_t task, Outcome outcome)>;

/// Does `work` for each task below `count`, at most `jobs` at once (0 for one per core), and
/// calls `done` on the calling thread as each ends. If `done` throws, no more tasks start.
using Runner = void (*)(std::size_t count, std::size_t jobs, const Work& work, const Done& done);

void run_in_threads(std::size_t count, std::size_t jobs, const Work& work, const Done& done);

[[nodiscard]] Outcome attempt(const Work& work, std::size_t task);

/// How many workers to start: `jobs`, or if that is 0 the cores that this process may run on;
/// never more than `count`.
[[nodiscard]] std::size_t worker_count(std::size_t count, std::size_t jobs);

}  // namespace shapejit::deploy
