// Listens to NVTX as a profiler does.

#include "ramp.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)

#include <nvtx3/nvToolsExt.h>

namespace shapejit::test {
namespace {

thread_local std::vector<std::string>* heard = nullptr;

int hear_push(const char* name) {
  if (heard != nullptr) heard->emplace_back(name);
  return 0;
}

int hear_pop() { return hear_push("end"); }

int inject(NvtxGetExportTableFunc_t get_table) {
  const auto* const callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(hear_push);
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(hear_pop);
  return 1;
}

// NVTX reads this on its first call, which any test may make.
[[maybe_unused]] const auto injected = InitializeInjectionNvtx2_fnptr = inject;

TEST_F(EngineTest, RangesMarkCompilesAndLoads) {
  std::vector<std::string> ranges;
  heard = &ranges;
  const Engine engine(options());
  EXPECT_NO_THROW((void)engine.plan(Ramp{}));
  EXPECT_NO_THROW((void)engine.plan(Ramp{}));
  heard = nullptr;
  EXPECT_THAT(ranges, testing::ElementsAre("shapejit compile test_ramp", "end",
                                           "shapejit load test_ramp", "end"));
}

}  // namespace
}  // namespace shapejit::test

#else

TEST(Trace, RangesMarkCompilesAndLoads) { GTEST_SKIP() << "needs NVTX's header"; }

#endif
