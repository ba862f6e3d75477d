// `wait_for_previous_kernel` orders plain loads, but not those through the read-only cache.

#include "engine/engine_core.hpp"
#include "problem/problem_kind.hpp"
#include "support/environment.hpp"
#include "support/paths.hpp"

#include <gtest/gtest.h>

#include <set>

namespace shapejit::test {
namespace {

TEST(Overlap, NoKernelTakesForConstantWhatTheOneBeforeMayWrite) {
  Engine engine({.cache_dir = "off", .nvrtc = real_nvrtc_path()});
  const Target target = Target::parse("sm_90");
  std::set<std::string> waiting;
  for (
      const char* const json :
      {R"({"op": "segment_reduce", "pass": "transpose"})",
       R"({"op": "sparse_pool", "pass": "rulebook", "grid": [70000, 70000], "kernel": 2})",
       R"({"op": "avg_pool", "shape": [1, 1, 2000, 2000], "output_size": 1})",
       R"({"op": "avg_pool", "shape": [8, 8, 64, 64], "output_size": 1, "pass": "backward"})",
       R"({"op": "avg_pool", "shape": [8, 8, 9000], "kernel": 500, "stride": 1, "pass": "backward"})",
       R"({"op": "avg_pool", "shape": [64, 64, 19, 19], "kernel": 9, "stride": 1})",
       R"({"op": "avg_pool", "shape": [8, 64, 32, 32], "kernel": 2, "layout": "channels_last"})"}) {
    const Problem problem = Problem::from_json(json);
    const detail::ProblemKind& kind = detail::ProblemAccess::kind(problem);
    const Strategy strategy = kind.strategies(problem, 1).front();
    for (const jit::KernelSpec& kernel : kind.program(problem, strategy, target).kernels) {
      // With line information, a cubin holds its PTX.
      const auto cubin = core_of(engine).store().obtain(jit::generate_source(kernel, 90, true));
      const auto has = [&](const char* text) {
        return cubin.entry->cubin.find(text) != std::string::npos;
      };
      if (!has("griddepcontrol.wait")) continue;
      const std::string name = kernel.entry.substr(kernel.entry.rfind(':') + 1);
      waiting.insert(name);
      // It follows the partition, which admits it only once all earlier work has finished.
      EXPECT_EQ(has("ld.global.nc"), name == "label_entries") << name;
    }
  }
  EXPECT_EQ(waiting,
            (std::set<std::string>{"general", "general_backward", "label_entries", "line",
                                   "link_pairs", "partition", "permute", "plane", "plane_finish",
                                   "radix_pass", "staged", "tile", "window_gradient"}));
}

}  // namespace
}  // namespace shapejit::test
