#include "command/command.hpp"
#include "support/paths.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace shapejit::test {
namespace {

using testing::HasSubstr;
using Count = std::int64_t;

const std::string stem =
    R"({"name": "stem", "op": "max_pool", "shape": [2, 8, 6, 6], "kernel": 3, "stride": 2, "layout": "NHWC"})";

TEST_F(Command, BadUsageExitsWith2AndSaysWhy) {
  manifest(stem);
  expect_failure(2, "", {"warm", "doctor"});
  expect_failure(2, "wram m.json", {"nearest is \"warm\""});
  expect_failure(2, "cache lst", {"nearest is \"list\"", "shapejit cache --help"});
  expect_failure(2, "warm " + source_path("tests/deploy/data/version1.bundle"), {"is a bundle"});
  expect_failure(2, "bench m.json --rotate 0", {"--rotate"});
  expect_failure(2, "run m.json --out y=-", {"stdout"});
  expect_failure(2, "warm", {"MANIFEST is missing"});
  expect_failure(2, "warm absent.json", {"absent.json"});
  expect_failure(2, "warm .", {"folder"});
  expect_failure(2, "warm m.json --fast", {"--fast", "warm --help"});
  expect_failure(2, "warm m.json --jobs 0", {"--jobs"});
  expect_failure(2, "warm m.json -j 2x", {"--jobs", "2x"});
  expect_failure(2, "warm m.json --target", {"--target"});
  expect_failure(2, "cache prune --max-sise 1M", {"nearest is --max-size", "cache prune --help"});
  expect_failure(2, "warm m.json --target volta", {"volta"});
  expect_failure(2, "warm m.json", {"SHAPEJIT_CACHE_DIR"}, {{"SHAPEJIT_CACHE_DIR", "off"}});
  expect_failure(2, "warm --op max_pool --shape 1,1,4 --kernel 5", {"kernel"});
  expect_failure(2, "warm --op max_pool --shape 1,1,4,4 --kernel 2 --kernel=3",
                 {"--kernel", "twice"});
  expect_failure(2, "warm --op max_pool --shape 1,1,4 --kernel-size 2", {"nearest is --kernel."});
  expect_failure(2, "warm --op max_pool --shape (1,1,4) --kernel 5", {"no output"});
  expect_failure(2, "warm --op max_pool --shape 1,1,4 --kernel 2 --p 3", {"no key \"p\""});
  expect_failure(2, "bench m.json --filter head", {"head", "stem"});
  expect_failure(2, "bench m.json --rotate lots", {"--rotate"});
  expect_failure(2, "doctor", {"SHAPEJIT_ON_MISS"}, {{"SHAPEJIT_ON_MISS", "guess"}});
  manifest(R"({"op": "avg_pool", "shape": [2147483647, 2147483647, 2147483647], "kernel": 1})");
  expect_failure(2, "warm m.json", {"m.json:1:", "shape"}, no_gpu);
}

TEST_F(Command, HelpAndVersionSucceed) {
  EXPECT_THAT(shapejit("--version").out, testing::StartsWith("shapejit 0."));
  const ProcessResult help = shapejit("warm --help");
  EXPECT_EQ(help.exit_code, 0);
  EXPECT_THAT(help.out, HasSubstr("--ceil-mode"));
  EXPECT_EQ(shapejit("help warm").out, help.out);
  EXPECT_EQ(shapejit("cache --json stats").out, shapejit("cache stats --json").out);
}

TEST_F(Command, WarmCompilesOnceForNamedTargetsWithNoGpu) {
  manifest(stem + "," + stem);
  expect_failure(1, "warm m.json", {"GPU", "--target"}, no_gpu);

  const Json cold = json("warm --target sm_80 9.0 m.json --jobs 2", no_gpu);
  EXPECT_EQ(get<Count>(cold, "problems"), 1);
  EXPECT_GE(get<Count>(cold, "general"), 2);
  EXPECT_GT(get<Count>(cold, "kernels"), get<Count>(cold, "general"));
  EXPECT_EQ(get<Count>(cold, "compiled"), get<Count>(cold, "kernels"));
  EXPECT_EQ(get<Count>(json("cache stats"), "entries"), get<Count>(cold, "kernels"));

  manifest(stem, R"("targets": [80, 90], )");
  for (const std::string problem : {"m.json",
                                    "--op max_pool --shape 2 8 6 6 --kernel 3 --stride=2 --layout "
                                    "nhwc --ceil-mode false --target 80,90"}) {
    const Json again = json("warm " + problem, no_gpu);
    EXPECT_EQ(get<Count>(again, "cached"), get<Count>(cold, "kernels"));
    EXPECT_EQ(get<Count>(again, "compiled") + get<Count>(again, "failed"), 0);
  }
}

TEST_F(Command, WarmFailsWhenItCannotCompileOrStore) {
  manifest(stem);
  expect_failure(1, "warm m.json", {"NVRTC", "still run"}, no_compiler);
  expect_failure(1, "warm m.json", {"m.json/cache"},
                 {{"SHAPEJIT_CACHE_DIR", folder_ / "m.json/cache"}});
}

TEST_F(Command, WarmFailsWhenItsKernelsEvictEachOther) {
  manifest(stem);
  static_cast<void>(json("warm m.json"));
  const Count needed = get<Count>(json("cache stats"), "bytes");
  static_cast<void>(json("cache clear"));
  expect_failure(1, "warm m.json", {"did not stay", "SHAPEJIT_CACHE_MAX_SIZE"},
                 {{"SHAPEJIT_CACHE_MAX_SIZE", std::to_string(needed - 1)}});
}

TEST_F(Command, ABadExampleIsRefusedBeforeAnythingIsCompiledOrPrinted) {
  for (const std::string bad :
       {R"("op": "segment_reduce", "example": {"segments": 0})",
        R"("op": "max_pool", "shape": [1, 1, 4], "kernel": 2, "example": {"shape": [2, 1, 4]})",
        R"("op": "sparse_pool", "channels": 1, "grid": 8, "kernel": 2, "example": {"batch": 0})",
        R"("op": "sparse_pool", "channels": 1, "grid": 8, "kernel": 2,
           "example": {"coordinates": "absent.npy"})"}) {
    manifest(stem + R"(, {"name": "late", )" + bad + "}");
    const ProcessResult result = shapejit("bench m.json --rotate 4K --json");
    EXPECT_EQ(result.exit_code, 2) << bad;
    EXPECT_THAT(result.err, HasSubstr("problem \"late\""));
    EXPECT_EQ(result.out, "");
  }
  EXPECT_EQ(get<Count>(json("cache stats"), "entries"), 0);
}

TEST_F(Command, AnIntegerConstantIsNeverRounded) {
  folder_.write("k.cuh", "template <class Config> __global__ void k() {}");
  for (const std::string value : {"11400714819323198485", "-99999999999999999999"}) {
    manifest(R"({"op": "kernel", "source": "k.cuh", "entry": "k", "constants": {"a": )" + value +
             "}}");
    expect_failure(2, "warm m.json", {value, "64-bit"});
  }
}

TEST_F(Command, AUsersKernelThatDoesNotCompileIsCountedAndBenchPassesOverIt) {
  folder_.write("layers/broken.cuh", "template <class Config> __global__ void broken() { oops; }");
  folder_.write("layers/m.json", R"({"version": 1, "problems": [
      {"name": "mine", "op": "kernel", "source": "broken.cuh", "entry": "broken"},)" +
                                     stem + "]}");
  const ProcessResult warmed = shapejit("warm layers/m.json --json");
  EXPECT_EQ(warmed.exit_code, 1);
  EXPECT_THAT(warmed.err, testing::AllOf(HasSubstr("problem \"mine\""), HasSubstr("oops")));
  EXPECT_EQ(get<Count>(Json::parse(warmed.out), "failed"), 1);
  EXPECT_GT(get<Count>(Json::parse(warmed.out), "compiled"), 0);

  expect_failure(1, "explain layers/m.json --filter mine", {"1 kernel did not compile"});

  EXPECT_EQ(get<Json::array_t>(json("bench layers/m.json --rotate 4K"), "cases").size(), 1U);
  expect_failure(2, "bench layers/m.json --filter mine --rotate 4K", {"mine"});
}

TEST_F(Command, ProgressShowsOnlyOnATerminal) {
  manifest(stem);
  EXPECT_EQ(shapejit("warm m.json").err, "");

  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
  if (terminal < 0) GTEST_SKIP() << "this machine has no pseudo-terminals";
  ASSERT_EQ(unlockpt(terminal), 0);
  const int held = open(ptsname(terminal), O_RDWR | O_NOCTTY);
  const ProcessResult result =
      run_process({"sh", "-c", R"("$0" warm m.json 2>"$1")", command_path(), ptsname(terminal)},
                  {.variables = {{"SHAPEJIT_CACHE_DIR", cache_.path()}, {"TERM", "xterm"}},
                   .folder = folder_.path()});
  std::array<char, 4096> shown{};
  EXPECT_GT(read(terminal, shown.data(), shown.size() - 1), 0);
  close(held);
  close(terminal);
  EXPECT_THAT(shown.data(), HasSubstr("Compiling 0/"));
  EXPECT_THAT(result.out, testing::StartsWith("1 problem, "));
}

TEST_F(Command, ExplainShowsAMissUntilTheKernelIsStored) {
  manifest(stem);
  const auto first_kernel = [&](const Variables& variables) {
    const Json problem =
        get<Json::array_t>(json("explain m.json --target sm_90", variables), "problems").at(0);
    EXPECT_EQ(get<std::string>(problem, "strategy_from"), "planner");
    return get<Json::array_t>(problem, "kernels").at(0);
  };
  const Json missing = first_kernel(no_gpu);
  EXPECT_GE(get<Count>(missing, "registers"), 0);
  EXPECT_GT(get<Count>(missing.at("constants"), "threads"), 0);
  EXPECT_THAT(get<std::string>(missing, "source"), HasSubstr("#include"));
  const Json uncompiled = first_kernel(no_compiler);
  EXPECT_FALSE(get<bool>(uncompiled, "hit"));
  EXPECT_TRUE(uncompiled.at("registers").is_null());

  static_cast<void>(json("warm m.json --target sm_90"));
  EXPECT_TRUE(get<bool>(first_kernel(no_compiler), "hit"));
  EXPECT_THAT(shapejit("explain m.json --target sm_90").out,
              testing::AllOf(HasSubstr(get<std::string>(missing, "key")), HasSubstr("hit (disk)")));
}

TEST_F(Command, DoctorReportsWhatIsThereAndWhatIsMissing) {
  const Json healthy = json("doctor", {{"SHAPEJIT_ON_MISS", "fail"}});
  EXPECT_FALSE(get<Json::array_t>(healthy, "gpus").empty());
  EXPECT_THAT(get<std::string>(healthy.at("nvrtc"), "version"), HasSubstr("."));
  EXPECT_EQ(get<std::string>(healthy.at("cache"), "folder"), cache_.path());
  EXPECT_THAT(healthy.at("settings").dump(),
              HasSubstr(R"({"name":"on_miss","value":"fail","origin":"SHAPEJIT_ON_MISS"})"));

  Variables bare = no_compiler;
  bare.insert(no_gpu.begin(), no_gpu.end());
  const Json missing = json("doctor", bare);
  EXPECT_TRUE(get<Json::array_t>(missing, "gpus").empty());
  EXPECT_THAT(get<std::string>(missing.at("nvrtc"), "error"), HasSubstr("/absent/libnvrtc.so"));

  const Json unbundled = json("doctor", {{"SHAPEJIT_BUNDLES", "absent.bundle"}});
  EXPECT_THAT(get<std::string>(unbundled.at("bundles"), "error"), HasSubstr("absent.bundle"));
  EXPECT_FALSE(get<Json::array_t>(unbundled, "gpus").empty());
}

TEST_F(Command, BenchChecksAndTimesTheFilteredCases) {
  manifest(stem,
           R"("sweep": {"dtype": ["f32", "f16"], "pass": ["forward", "backward", "train"]}, )");
  const Json result = json("bench m.json --filter stem/f16 --rotate 4K");
  EXPECT_FALSE(get<std::string>(result, "device").empty());
  const auto& cases = get<Json::array_t>(result, "cases");
  ASSERT_EQ(cases.size(), 3U);
  for (const Json& each : cases) {
    EXPECT_THAT(each.dump(),
                testing::AllOf(HasSubstr(R"("name":"stem")"),
                               HasSubstr(R"("layout":"channels_last","dtype":"f16")")));
    EXPECT_TRUE(get<bool>(each, "verified"));
    EXPECT_GT(get<double>(each, "time_us"), 0);
    EXPECT_GT(get<double>(each, "roof_us"), 0);
  }
  EXPECT_EQ(get<Count>(cases[0], "bytes"), 2 * 8 * (36 + 4) * 2);
  EXPECT_EQ(get<std::string>(cases[2], "pass"), "train");
  EXPECT_THAT(shapejit("bench m.json --filter */f16/forward --rotate 4K").out,
              testing::ContainsRegex("forward: 1 case checked, geometric mean .* of the roof"));
  expect_failure(1, "bench m.json", {"GPU"}, no_gpu);
}

TEST_F(Command, BenchAllowsForTermsThatCancel) {
  manifest(
      R"({"op": "segment_reduce", "reduce": "var", "weighted": true, "width": 4, "pass": "train",
               "example": {"segments": 100, "mean_length": 200, "lengths": "uniform"}})");
  const Json result = json("bench m.json --rotate 4K");
  EXPECT_TRUE(get<bool>(get<Json::array_t>(result, "cases").at(0), "verified"));
}

TEST_F(Command, TuneUsesWarmedCandidatesAndItsWinnerOutlivesClearingTheCache) {
  manifest(stem);
  static_cast<void>(json("warm m.json --candidates 2"));
  const Json result = json("tune m.json --candidates 2 --rotate 4K", no_compiler);
  const auto& candidates = get<Json::array_t>(result, "candidates");
  ASSERT_EQ(candidates.size(), 2U);
  const Json& winner = candidates[get<bool>(candidates[0], "winner") ? 0 : 1];
  for (const Json& each : candidates) {
    EXPECT_TRUE(get<bool>(each, "verified"));
    EXPECT_GE(get<double>(each, "time_us"), get<double>(winner, "time_us"));
  }

  static_cast<void>(json("cache clear"));
  const Json planned = get<Json::array_t>(json("explain m.json", no_compiler), "problems").at(0);
  EXPECT_EQ(get<std::string>(planned, "strategy_from"), "tuning");
  EXPECT_EQ(get<std::string>(planned, "strategy"), get<std::string>(winner, "strategy"));
}

TEST_F(Command, TuneTimesTheStoredWinnerBeforeReplacingIt) {
  manifest(stem);
  const Json gpu = get<Json::array_t>(json("doctor"), "gpus").at(0);
  folder_.write("t.json", R"({"version": 1.0, "winners": [{"strategy": "general", "problem": )" +
                              stem + R"(, "architecture": ")" +
                              get<std::string>(gpu, "target").substr(3) + R"(", "card": )" +
                              gpu.at("name").dump() + "}]}");
  const Json result =
      json("tune m.json --candidates 1 --rotate 4K", {{"SHAPEJIT_TUNING", "t.json"}});
  const auto& candidates = get<Json::array_t>(result, "candidates");
  ASSERT_EQ(candidates.size(), 2U);
  EXPECT_EQ(get<std::string>(candidates[1], "strategy"), "general");
}

}  // namespace
}  // namespace shapejit::test
