#pragma once

#include <functional>
#include <memory>

namespace shapejit::jit {

/// Runs jobs in order on a thread that lives only while there are some. Its destruction, and the
/// end of the process, drop the jobs that have not begun and wait for the one that has.
class Worker {
 public:
  Worker();
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// False if the job was not taken, because too many wait or the process is ending. It must not
  /// throw.
  bool post(std::function<void()> job);

  /// Returns when no job is left.
  void wait();

  class State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace shapejit::jit
