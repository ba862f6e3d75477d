#include "jit/worker.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

namespace shapejit::jit {
namespace {

/// A minute or more of compiling. A flood of shapes must not queue without bound.
constexpr std::size_t max_waiting_jobs = 1024;

void stop_all_workers();

}  // namespace

class Worker::State {
 public:
  bool post(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    if (stopped_ || jobs_.size() >= max_waiting_jobs) return false;
    if (!running_) {
      if (thread_) thread_->join();
      thread_ = std::make_unique<std::thread>([this] { run(); });
      process_ = getpid();
      running_ = true;
    }
    jobs_.push_back(std::move(job));
    return true;
  }

  void wait() {
    if (!has_own_thread()) return;
    std::unique_lock lock(mutex_);
    idle_.wait(lock, [this] { return !running_; });
  }

  void stop() {
    if (!has_own_thread()) {
      [[maybe_unused]] const std::thread* const parents = thread_.release();
      return;
    }
    std::unique_lock lock(mutex_);
    stopped_ = true;
    jobs_.clear();
    idle_.wait(lock, [this] { return !running_; });
    if (thread_) std::exchange(thread_, nullptr)->join();
  }

 private:
  /// A forked child has the handle of its parent's thread, and no such thread.
  [[nodiscard]] bool has_own_thread() const { return process_ == getpid(); }

  void run() {
    pthread_setname_np(pthread_self(), "shapejit");
    std::unique_lock lock(mutex_);
    while (!jobs_.empty()) {
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
      // For an `exit` on another thread than the main one. NVRTC's statics now exist, so this
      // runs before they are destroyed.
      [[maybe_unused]] static const int registered = std::atexit(stop_all_workers);
      lock.lock();
    }
    running_ = false;
    idle_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable idle_;
  std::deque<std::function<void()>> jobs_;
  std::unique_ptr<std::thread> thread_;
  std::atomic<pid_t> process_ = 0;
  bool running_ = false;
  bool stopped_ = false;
};

namespace {

struct Registry {
  std::mutex mutex;
  std::set<std::shared_ptr<Worker::State>> workers;
};

Registry& registry() {
  static Registry& instance = *new Registry;  // Never destroyed: static engines die after it would.
  return instance;
}

void stop_all_workers() {
  std::unique_lock lock(registry().mutex);
  const auto workers = registry().workers;
  lock.unlock();
  for (const auto& worker : workers) worker->stop();
}

/// NVRTC is opened after a static engine is made, so its statics are destroyed before that engine
/// could stop a compile that uses them. The main thread's `thread_local` objects die before any
/// static does.
bool stop_workers_with_main_thread() noexcept {
  struct Guard {
    ~Guard() { stop_all_workers(); }
  };
  if (gettid() != getpid()) return false;
  static thread_local const Guard guard;
  return true;
}

[[maybe_unused]] const bool guarded = stop_workers_with_main_thread();

}  // namespace

Worker::Worker() : state_(std::make_shared<State>()) {
  const std::lock_guard lock(registry().mutex);
  registry().workers.insert(state_);
}

Worker::~Worker() {
  state_->stop();
  const std::lock_guard lock(registry().mutex);
  registry().workers.erase(state_);
}

bool Worker::post(std::function<void()> job) {
  stop_workers_with_main_thread();  // Another thread may have loaded this library.
  return state_->post(std::move(job));
}

void Worker::wait() { state_->wait(); }

}  // namespace shapejit::jit
