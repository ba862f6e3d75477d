#pragma once

#include "ops/pool/job.hpp"
#include "problem/strategy.hpp"

#include <array>
#include <string_view>
#include <vector>

namespace shapejit::ops::pool {

/// An H100's. Every card is planned as that one, so that a card's size changes no kernel.
inline constexpr double multiprocessors = 132;

/// The ways of using the GPU that are priced apart.
enum class Regime { tile, staged, looping, narrow_tile, direct_passes, staged_passes, line };

/// What a launch asks of the GPU, estimated from the shape alone.
struct ResourceEstimate {
  Regime regime = Regime::tile;
  double blocks = 0;
  double threads = 0;    ///< Per block.
  double registers = 0;  ///< Per thread.
  double shared_bytes = 0;
  double instructions = 0;  ///< Per thread, on average.
  double wavefronts = 0;    ///< Turns of the L1 or shared memory, per warp.
  double round_trips = 1;   ///< Waits for global memory that a block makes one after another.
  double traffic = 1;       ///< Bytes through the L2, over the least bytes.
  double code = 0;          ///< The kernel's length in instructions.
  double kernels = 1;       ///< A later one counts by its length.
};

struct Algorithm {
  std::string_view name;
  std::array<std::string_view, 9> parameter_names;
};

inline constexpr Algorithm tile_algorithm{
    "tile", {"lanes", "depth", "height", "width", "chunk", "threads"}};
inline constexpr Algorithm staged_algorithm{"staged",
                                            {"lanes", "depth", "height", "width", "channels",
                                             "columns", "separate", "kilobytes", "threads"}};
inline constexpr Algorithm plane_algorithm{"plane",
                                           {"lanes", "chunk", "team", "unroll", "fill", "threads"}};
inline constexpr Algorithm cover_algorithm{"cover", {"lanes", "rows", "turns", "threads"}};
inline constexpr Algorithm line_algorithm{"line", {"run", "lines", "threads"}};

/// A strategy before it is spelled out, which most never are.
struct Candidate {
  const Algorithm* algorithm;
  std::array<std::int64_t, 9> parameters;  ///< In the order of `parameter_names`.
  ResourceEstimate estimate;

  [[nodiscard]] Strategy strategy() const;
};

/// Each adds the variants of its algorithm that fit the job and are worth ranking.
void add_tile_candidates(const Job& job, std::vector<Candidate>& candidates);
void add_staged_candidates(const Job& job, std::vector<Candidate>& candidates);
void add_plane_candidates(const Job& job, std::vector<Candidate>& candidates);
void add_cover_candidates(const Job& job, std::vector<Candidate>& candidates);
void add_line_candidates(const Job& job, std::vector<Candidate>& candidates);

std::vector<Candidate> candidates_of(const Job& job);

/// The bytes that any strategy must move.
double least_bytes(const Job& job);

/// Clock cycles of one multiprocessor for each unit of a ResourceEstimate.
struct Weights {
  double memory;      ///< Per least byte.
  double cache;       ///< Per byte through the L2.
  double issue;       ///< Per warp instruction.
  double wavefront;   ///< Per turn of the L1 or shared memory.
  double round_trip;  ///< Of a block's lifetime, per wait for memory.
  double step;        ///< Of a block's lifetime, per instruction of a thread.
  double tail;        ///< The share of a wave of blocks that the GPU idles at the ends.
  double ragged;      ///< The share that it loses of what a last wave leaves empty.
  double code;        ///< Per instruction in the kernel.
  double bulk;        ///< The share of its time lost for each register of a thread.
  double start;       ///< Per launch.
};

using WeightTable = std::array<Weights, 7>;
/// Forward, then backward.
extern const std::array<WeightTable, 2> fitted_weights;

/// The estimated time, in clock cycles.
double cost_of(double least_bytes, const ResourceEstimate& estimate, const WeightTable& weights);

/// At most `limit` strategies, the cheapest first. The general one comes last.
std::vector<Strategy> rank_strategies(const Job& job, std::size_t limit);

/// The cheapest strategy that needs no workspace.
Strategy best_unsplit(const Job& job);

/// The L1 turns of one warp-wide access by groups of `contiguous` bytes that lie `spacing` apart,
/// each thread moving `each` bytes.
double global_wavefronts(double each, double contiguous, double spacing);

constexpr double real(std::int64_t value) { return static_cast<double>(value); }

}  // namespace shapejit::ops::pool
