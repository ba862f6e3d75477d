#pragma once

// What a host-built kernel and the stand-in libraries agree on. It includes nothing, since every
// kernel includes it.

namespace shapejit::host {

struct Index {
  unsigned x, y, z;
};

inline constexpr unsigned warp_size = 32;

/// What the lanes of one warp-wide operation brought to it.
struct Exchange {
  unsigned lanes;  ///< Those that took part: the mask, less any that have exited.
  unsigned long long values[warp_size];
};

struct Tally {
  unsigned threads;
  unsigned in_favour;
};

/// What one asynchronous copy moves.
struct alignas(16) Chunk {
  unsigned words[4];
};

/// A module's view of the running thread. The driver rewrites it at each switch.
struct Running {
  Index thread;
  Index block;
  Index block_size;
  Index grid_size;
  unsigned lane;
  unsigned char* shared_memory;
  /// Waits for every thread of the block that has not exited.
  Tally (*barrier)(bool vote);
  /// Waits until the lanes of `mask` have called it with the same `operation`. The result lasts
  /// until the caller next waits.
  const Exchange* (*exchange)(const char* operation, unsigned mask, unsigned long long value);
  /// Lets the block's other threads run.
  void (*yield)();
  /// Marks the block as one that talks to others.
  void (*fence)();
  /// Marks the thread as one that has waited for the kernel before.
  void (*wait_for_kernel)();
  /// Writes `value` when this thread next calls `land_copies`.
  void (*start_copy)(Chunk* to, const Chunk& value);
  void (*land_copies)();
  /// Ends the launch with an error.
  void (*trap)();
};

/// A kernel's parameters. The compiler finds these in a module's bytes by their marker.
struct Signature {
  static constexpr unsigned long long expected_marker = 0x7369676e9d1c5a37ULL;
  static constexpr unsigned most_parameters = 32;

  unsigned long long marker;
  unsigned kernel;  ///< The number of its name expression.
  unsigned count;
  unsigned sizes[most_parameters];
  unsigned alignments[most_parameters];
};

/// A module exports one under each lowered name.
struct KernelExport {
  const Signature* signature;
  void (*run_thread)(void* const* parameters);
  Running* running;
  /// The module's zero-initialized data, which is where `__shared__` variables are.
  unsigned char* statics_begin;
  unsigned char* statics_end;
};

/// Follows the shared object in a "cubin".
struct Trailer {
  static constexpr unsigned expected_marker = 0x74736f68;

  unsigned marker;
  int architecture;
};

}  // namespace shapejit::host
