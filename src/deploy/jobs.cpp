#include "deploy/jobs.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

namespace shapejit::deploy {

void run_in_threads(std::size_t count, std::size_t jobs, const Work& work, const Done& done) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::condition_variable ended;
  std::deque<std::pair<std::size_t, Outcome>> outcomes;

  const auto serve = [&] {
    for (std::size_t task = next++; task < count; task = next++) {
      Outcome outcome = attempt(work, task);
      const std::lock_guard lock(mutex);
      outcomes.emplace_back(task, std::move(outcome));
      ended.notify_one();
    }
  };
  std::vector<std::jthread> threads(worker_count(count, jobs));
  for (std::jthread& thread : threads) thread = std::jthread(serve);

  try {
    for (std::size_t reported = 0; reported < count; ++reported) {
      std::unique_lock lock(mutex);
      ended.wait(lock, [&] { return !outcomes.empty(); });
      auto [task, outcome] = std::move(outcomes.front());
      outcomes.pop_front();
      lock.unlock();
      done(task, std::move(outcome));
    }
  } catch (...) {
    next = count;
    throw;
  }
}

Outcome attempt(const Work& work, std::size_t task) {
  try {
    return {.text = work(task)};
  } catch (const Error& error) {
    return {.text = error.what(), .error = error.code()};
  } catch (const std::exception& error) {
    return {.text = error.what(), .error = ErrorCode::compile_failed};
  }
}

std::size_t worker_count(std::size_t count, std::size_t jobs) {
  if (jobs == 0) {
    cpu_set_t cores;
    jobs = ::sched_getaffinity(0, sizeof cores, &cores) == 0
               ? static_cast<std::size_t>(CPU_COUNT(&cores))
               : std::max(1U, std::thread::hardware_concurrency());
  }
  return std::min(count, jobs);
}

}  // namespace shapejit::deploy
