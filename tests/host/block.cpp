// The scheduler. A thread takes a fiber only when it has to wait, so a kernel that never
// synchronizes runs all its threads on one.

#include "host/block.hpp"

#include "host/fiber.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <vector>

namespace shapejit::host {
namespace {

constexpr unsigned most_threads = 1024;
constexpr unsigned char garbage = 0x6b;

struct Thread {
  Index index;
  Fiber* fiber;           ///< Null until it starts.
  const char* operation;  ///< The warp-wide one that it waits in.
  unsigned mask;
  unsigned long long value;
  Exchange received;
};

struct Warp {
  unsigned alive;
  unsigned waiting;
};

class Scheduler {
 public:
  std::string run(const Launch& launch);

  Tally barrier(bool vote);
  const Exchange* exchange(const char* operation, unsigned mask, unsigned long long value);
  void yield();
  void fail(const std::string& reason);
  [[noreturn]] void serve();

 private:
  void run_block();
  void shuffle_ready();
  void release_barrier();
  void release_lanes(unsigned warp, unsigned lane);
  void exit_thread();
  void take_next();
  void wait();
  Fiber* idle_fiber();

  Launch launch_{};
  std::array<Thread, most_threads> threads_{};
  std::array<Warp, most_threads / warp_size> warps_{};
  std::vector<unsigned> ready_;  ///< The last runs next.
  std::vector<unsigned> at_barrier_;
  unsigned thread_count_ = 0;
  unsigned alive_ = 0;
  unsigned current_ = 0;
  unsigned votes_ = 0;
  Tally tally_{};
  std::uint64_t random_ = 1;
  std::string failure_;

  Fiber caller_;
  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_;
  Fiber* active_ = nullptr;
};

Scheduler& scheduler() {
  static auto* const instance = new Scheduler;  // Outlasts static engines.
  return *instance;
}

void serve_threads() { scheduler().serve(); }

std::string Scheduler::run(const Launch& launch) {
  launch_ = launch;
  const auto [width, height, depth] = launch.block;
  thread_count_ = width * height * depth;
  for (unsigned id = 0; id < thread_count_; ++id) {
    threads_[id].index = {id % width, id / width % height, id / width / height};
  }
  // Sized exactly, so that ASan sees a step past its end.
  const std::unique_ptr<unsigned char[]> shared(new unsigned char[launch.shared_bytes]);
  Running& running = *launch.kernel->running;
  running.block_size = launch.block;
  running.grid_size = launch.grid;
  running.shared_memory = shared.get();
  running.barrier = [](bool vote) { return scheduler().barrier(vote); };
  running.exchange = [](const char* operation, unsigned mask, unsigned long long value) {
    return scheduler().exchange(operation, mask, value);
  };
  running.yield = [] { scheduler().yield(); };
  running.trap = [] { scheduler().fail("the kernel trapped"); };

  failure_.clear();
  const std::uint64_t columns = launch.grid.x;
  const std::uint64_t blocks = columns * launch.grid.y * launch.grid.z;
  for (std::uint64_t block = 0; block < blocks; ++block) {
    running.block = {static_cast<unsigned>(block % columns),
                     static_cast<unsigned>(block / columns % launch.grid.y),
                     static_cast<unsigned>(block / columns / launch.grid.y)};
    run_block();
    if (failure_.empty()) continue;
    idle_.clear();
    for (Fiber& fiber : fibers_) {
      fiber.start(serve_threads);
      idle_.push_back(&fiber);
    }
    return failure_ + " in block " + std::to_string(block);
  }
  return {};
}

void Scheduler::run_block() {
  const KernelExport& kernel = *launch_.kernel;
  std::memset(kernel.running->shared_memory, garbage, launch_.shared_bytes);
  // Not memset, which ASan would stop at the red zones between the variables.
  for (volatile auto* byte = kernel.statics_begin; byte < kernel.statics_end; ++byte)
    *byte = garbage;

  warps_.fill({});
  ready_.clear();
  at_barrier_.clear();
  for (unsigned id = 0; id < thread_count_; ++id) {
    threads_[id].fiber = nullptr;
    warps_[id / warp_size].alive |= 1U << id % warp_size;
    ready_.push_back(id);
  }
  shuffle_ready();
  alive_ = thread_count_;
  votes_ = 0;
  take_next();
  active_ = idle_fiber();
  caller_.switch_to(*active_);
}

void Scheduler::shuffle_ready() {
  for (std::size_t left = ready_.size(); left > 1; --left) {
    random_ = random_ * 6364136223846793005ULL + 1442695040888963407ULL;
    std::swap(ready_[left - 1], ready_[(random_ >> 32) * left >> 32]);
  }
}

Fiber* Scheduler::idle_fiber() {
  if (idle_.empty()) {
    fibers_.emplace_back().start(serve_threads);
    return &fibers_.back();
  }
  Fiber* const fiber = idle_.back();
  idle_.pop_back();
  return fiber;
}

void Scheduler::take_next() {
  if (ready_.empty()) {
    fail("deadlock: " + std::to_string(at_barrier_.size()) + " threads wait at a barrier and " +
         std::to_string(alive_ - at_barrier_.size()) + " for other lanes of their warp");
  }
  current_ = ready_.back();
  ready_.pop_back();
  launch_.kernel->running->thread = threads_[current_].index;
  launch_.kernel->running->lane = current_ % warp_size;
}

void Scheduler::serve() {
  for (Fiber* const self = active_;;) {
    threads_[current_].fiber = self;
    launch_.kernel->run_thread(launch_.parameters);
    exit_thread();
    if (alive_ > 0) take_next();
    active_ = alive_ > 0 ? threads_[current_].fiber : &caller_;
    if (active_ == nullptr) {
      active_ = self;
    } else {
      idle_.push_back(self);
      self->switch_to(*active_);
    }
  }
}

void Scheduler::wait() {
  Fiber* const self = active_;
  take_next();
  active_ = threads_[current_].fiber != nullptr ? threads_[current_].fiber : idle_fiber();
  if (active_ != self) self->switch_to(*active_);
}

/// As on a GPU, nothing waits for a thread that has exited.
void Scheduler::exit_thread() {
  Warp& warp = warps_[current_ / warp_size];
  warp.alive &= ~(1U << current_ % warp_size);
  --alive_;
  for (unsigned lanes = warp.waiting; lanes != 0; lanes &= (lanes - 1) & warp.waiting) {
    release_lanes(current_ / warp_size, std::countr_zero(lanes));
  }
  release_barrier();
}

void Scheduler::release_barrier() {
  if (alive_ == 0 || at_barrier_.size() < alive_) return;
  tally_ = {alive_, votes_};
  votes_ = 0;
  ready_.swap(at_barrier_);
  shuffle_ready();
}

Tally Scheduler::barrier(bool vote) {
  votes_ += vote ? 1 : 0;
  at_barrier_.push_back(current_);
  release_barrier();
  wait();
  return tally_;
}

/// Wakes the lanes that `lane` waits with, if all have come. They run before any other thread, so
/// that one warp gets as far ahead of the rest as it legally can.
void Scheduler::release_lanes(unsigned warp, unsigned lane) {
  Thread* const lanes = &threads_[std::size_t{warp} * warp_size];
  const Thread& waiter = lanes[lane];
  const unsigned members = waiter.mask & warps_[warp].alive;
  if ((members & ~warps_[warp].waiting) != 0) return;
  Exchange all{.lanes = members, .values = {}};
  for (unsigned rest = members; rest != 0; rest &= rest - 1) {
    const Thread& other = lanes[std::countr_zero(rest)];
    if (other.mask != waiter.mask) return;
    if (other.operation != waiter.operation &&
        std::strcmp(other.operation, waiter.operation) != 0) {
      return;
    }
    all.values[std::countr_zero(rest)] = other.value;
  }
  warps_[warp].waiting &= ~members;
  random_ = random_ * 6364136223846793005ULL + 1442695040888963407ULL;
  for (unsigned step = 0; step < warp_size; ++step) {
    const unsigned member = step ^ static_cast<unsigned>(random_ >> 59);
    if ((members >> member & 1) == 0) continue;
    lanes[member].received = all;
    ready_.push_back(warp * warp_size + member);
  }
}

const Exchange* Scheduler::exchange(const char* operation, unsigned mask,
                                    unsigned long long value) {
  const unsigned lane = current_ % warp_size;
  if ((mask >> lane & 1) == 0) fail(std::string("a lane is not in its own mask of ") + operation);
  Thread& self = threads_[current_];
  self.operation = operation;
  self.mask = mask;
  self.value = value;
  warps_[current_ / warp_size].waiting |= 1U << lane;
  release_lanes(current_ / warp_size, lane);
  wait();
  return &self.received;
}

void Scheduler::yield() {
  ready_.insert(ready_.begin(), current_);
  wait();
}

void Scheduler::fail(const std::string& reason) {
  failure_ = reason;
  active_->switch_to(caller_);
}

}  // namespace

std::string run_grid(const Launch& launch) { return scheduler().run(launch); }

}  // namespace shapejit::host
