// The scheduler. A thread takes a fiber only when it has to wait, so a kernel that never
// synchronizes runs all its threads on one.

#include "host/block.hpp"

#include "host/fiber.hpp"
#include "host/store.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

namespace shapejit::host {
namespace {

constexpr unsigned most_threads = 1024;
constexpr unsigned char garbage = 0x6b;
constexpr std::size_t most_stalled = 8;

struct Thread {
  Index index;
  Fiber* fiber;           ///< Null until it starts.
  const char* operation;  ///< The warp-wide one that it waits in.
  unsigned mask;
  bool owes_wait;
  unsigned long long value;
  Exchange received;
  std::vector<std::pair<Chunk*, Chunk>> copies;  ///< Started, and not yet waited for.
};

struct Warp {
  unsigned alive;
  unsigned waiting;
};

struct Block {
  Index index{};
  std::vector<Thread> threads;
  std::array<Warp, most_threads / warp_size> warps{};
  std::vector<unsigned> ready;  ///< The last runs next.
  std::vector<unsigned> at_barrier;
  unsigned alive = 0;
  unsigned votes = 0;
  Tally tally{};
  bool fenced = false;
  Fiber* stalled_on = nullptr;
  std::vector<unsigned char> memory;  ///< Its shared memory, while it is stalled.
};

class Scheduler {
 public:
  std::string run(const Launch& launch);

  Tally barrier(bool vote);
  const Exchange* exchange(const char* operation, unsigned mask, unsigned long long value);
  void yield();
  void land_copies();
  void fail(const std::string& reason);
  [[noreturn]] void serve();

 private:
  void start_block(std::size_t number);
  void resume_block();
  void enter(Fiber* fiber);
  void stall();
  template <class Visit>
  void for_each_shared_byte(Visit visit);
  std::size_t random_below(std::size_t limit);
  void shuffle(std::vector<unsigned>& numbers);
  bool release_barrier();
  void release_lanes(unsigned warp, unsigned lane);
  void exit_thread();
  void take_next();
  void wait();
  Fiber* idle_fiber();

  Launch launch_{};
  Block block_;
  std::vector<Block> stalled_;
  unsigned current_ = 0;
  std::uint64_t random_ = 1 + setting("SHAPEJIT_TEST_SEED", 0);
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
  running.fence = [] { scheduler().block_.fenced = true; };
  running.wait_for_kernel = [] {
    scheduler().block_.threads[scheduler().current_].owes_wait = false;
  };
  running.start_copy = [](Chunk* to, const Chunk& value) {
    scheduler().block_.threads[scheduler().current_].copies.emplace_back(to, value);
  };
  running.land_copies = [] { scheduler().land_copies(); };
  running.trap = [] { scheduler().fail("the kernel trapped"); };

  failure_.clear();
  std::vector<unsigned> unstarted(std::size_t{launch.grid.x} * launch.grid.y * launch.grid.z);
  std::iota(unstarted.begin(), unstarted.end(), 0U);
  shuffle(unstarted);
  while (failure_.empty() && !(unstarted.empty() && stalled_.empty())) {
    if (unstarted.empty() || stalled_.size() == most_stalled) {
      resume_block();
    } else {
      start_block(unstarted.back());
      unstarted.pop_back();
    }
  }
  if (failure_.empty()) return {};
  stalled_.clear();
  idle_.clear();
  for (Fiber& fiber : fibers_) {
    fiber.start(serve_threads);
    idle_.push_back(&fiber);
  }
  const auto [x, y, z] = block_.index;
  return failure_ + " in block " + std::to_string(x + launch.grid.x * (y + launch.grid.y * z));
}

/// Not by memset or memcpy, which ASan would stop at the red zones between the variables.
template <class Visit>
void Scheduler::for_each_shared_byte(Visit visit) {
  const KernelExport& kernel = *launch_.kernel;
  for (volatile auto* byte = kernel.statics_begin; byte < kernel.statics_end; ++byte) visit(*byte);
  for (std::size_t at = 0; at < launch_.shared_bytes; ++at)
    visit(kernel.running->shared_memory[at]);
}

void Scheduler::start_block(std::size_t number) {
  for_each_shared_byte([](auto& byte) { byte = garbage; });
  const auto index_in = [](Index extents, unsigned id) {
    return Index{id % extents.x, id / extents.x % extents.y, id / extents.x / extents.y};
  };
  block_ = {.index = index_in(launch_.grid, number),
            .threads = std::move(block_.threads),
            .ready = {},
            .at_barrier = {},
            .alive = launch_.block.x * launch_.block.y * launch_.block.z,
            .memory = {}};
  block_.threads.resize(block_.alive);
  for (unsigned id = 0; id < block_.alive; ++id) {
    block_.threads[id].index = index_in(launch_.block, id);
    block_.threads[id].fiber = nullptr;
    block_.threads[id].owes_wait = launch_.overlaps;
    block_.threads[id].copies.clear();
    block_.warps[id / warp_size].alive |= 1U << id % warp_size;
    block_.ready.push_back(id);
  }
  shuffle(block_.ready);
  take_next();
  enter(idle_fiber());
}

void Scheduler::resume_block() {
  std::swap(stalled_[random_below(stalled_.size())], stalled_.back());
  block_ = std::move(stalled_.back());
  stalled_.pop_back();
  for_each_shared_byte([saved = block_.memory.begin()](auto& byte) mutable { byte = *saved++; });
  enter(block_.stalled_on);
}

/// Returns when the block has finished, failed or stalled.
void Scheduler::enter(Fiber* fiber) {
  launch_.kernel->running->block = block_.index;
  active_ = fiber;
  caller_.switch_to(*active_);
}

void Scheduler::stall() {
  block_.memory.clear();
  for_each_shared_byte([&](unsigned char byte) { block_.memory.push_back(byte); });
  block_.stalled_on = active_;
  stalled_.push_back(std::exchange(block_, {}));
  active_->switch_to(caller_);
}

std::size_t Scheduler::random_below(std::size_t limit) {
  random_ = random_ * 6364136223846793005ULL + 1442695040888963407ULL;
  return (random_ >> 32) * limit >> 32;
}

void Scheduler::shuffle(std::vector<unsigned>& numbers) {
  for (std::size_t left = numbers.size(); left > 1; --left) {
    std::swap(numbers[left - 1], numbers[random_below(left)]);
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
  if (block_.ready.empty()) {
    fail("deadlock: " + std::to_string(block_.at_barrier.size()) +
         " threads wait at a barrier and " +
         std::to_string(block_.alive - block_.at_barrier.size()) +
         " for other lanes of their warp");
  }
  current_ = block_.ready.back();
  block_.ready.pop_back();
  launch_.kernel->running->thread = block_.threads[current_].index;
  launch_.kernel->running->lane = current_ % warp_size;
}

void Scheduler::serve() {
  for (Fiber* const self = active_;;) {
    block_.threads[current_].fiber = self;
    launch_.kernel->run_thread(launch_.parameters);
    if (block_.threads[current_].owes_wait) fail("a thread did not wait for the kernel before");
    exit_thread();
    if (block_.alive > 0) take_next();
    active_ = block_.alive > 0 ? block_.threads[current_].fiber : &caller_;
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
  active_ =
      block_.threads[current_].fiber != nullptr ? block_.threads[current_].fiber : idle_fiber();
  if (active_ != self) self->switch_to(*active_);
}

/// As on a GPU, nothing waits for a thread that has exited.
void Scheduler::exit_thread() {
  Warp& warp = block_.warps[current_ / warp_size];
  warp.alive &= ~(1U << current_ % warp_size);
  --block_.alive;
  for (unsigned lanes = warp.waiting; lanes != 0; lanes &= (lanes - 1) & warp.waiting) {
    release_lanes(current_ / warp_size, std::countr_zero(lanes));
  }
  release_barrier();
}

bool Scheduler::release_barrier() {
  if (block_.alive == 0 || block_.at_barrier.size() < block_.alive) return false;
  block_.tally = {block_.alive, block_.votes};
  block_.votes = 0;
  block_.ready.swap(block_.at_barrier);
  shuffle(block_.ready);
  return true;
}

Tally Scheduler::barrier(bool vote) {
  block_.votes += vote ? 1 : 0;
  block_.at_barrier.push_back(current_);
  // A block with no fence may be one that a later block spins on, so it runs to its end.
  if (release_barrier() && block_.fenced && random_below(2) == 0) stall();
  wait();
  return block_.tally;
}

/// Wakes the lanes that `lane` waits with, if all have come. They run before any other thread, so
/// that one warp gets as far ahead of the rest as it legally can.
void Scheduler::release_lanes(unsigned warp, unsigned lane) {
  Thread* const lanes = &block_.threads[std::size_t{warp} * warp_size];
  const Thread& waiter = lanes[lane];
  const unsigned members = waiter.mask & block_.warps[warp].alive;
  if ((members & ~block_.warps[warp].waiting) != 0) return;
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
  block_.warps[warp].waiting &= ~members;
  const auto flip = static_cast<unsigned>(random_below(warp_size));
  for (unsigned step = 0; step < warp_size; ++step) {
    const unsigned member = step ^ flip;
    if ((members >> member & 1) == 0) continue;
    lanes[member].received = all;
    block_.ready.push_back(warp * warp_size + member);
  }
}

const Exchange* Scheduler::exchange(const char* operation, unsigned mask,
                                    unsigned long long value) {
  const unsigned lane = current_ % warp_size;
  if ((mask >> lane & 1) == 0) fail(std::string("a lane is not in its own mask of ") + operation);
  Thread& self = block_.threads[current_];
  self.operation = operation;
  self.mask = mask;
  self.value = value;
  block_.warps[current_ / warp_size].waiting |= 1U << lane;
  release_lanes(current_ / warp_size, lane);
  wait();
  return &self.received;
}

void Scheduler::yield() {
  block_.ready.insert(block_.ready.begin(), current_);
  if (!stalled_.empty()) stall();  // It may be waiting for one of those.
  wait();
}

void Scheduler::land_copies() {
  auto& copies = block_.threads[current_].copies;
  for (const auto& [to, value] : copies) *to = value;
  copies.clear();
}

void Scheduler::fail(const std::string& reason) {
  failure_ = reason;
  active_->switch_to(caller_);
}

}  // namespace

std::string run_grid(const Launch& launch) { return scheduler().run(launch); }

}  // namespace shapejit::host
