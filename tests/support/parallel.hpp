#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <future>
#include <thread>
#include <vector>

namespace shapejit::test {

/// Calls `work(0)` to `work(count - 1)` on several threads, and rethrows what they throw.
template <class Work>
void in_parallel(std::size_t count, const Work& work) {
  // NVRTC gains little from more threads than this in one process.
  const std::size_t threads = std::clamp(std::thread::hardware_concurrency(), 1U, 6U);
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers(std::min(count, threads));
  for (auto& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (std::size_t index = next++; index < count; index = next++) work(index);
    });
  }
  for (auto& worker : workers) worker.get();
}

}  // namespace shapejit::test
