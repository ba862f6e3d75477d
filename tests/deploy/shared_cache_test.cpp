#include "deploy/site.hpp"
#include "support/environment.hpp"
#include "support/paths.hpp"

#include <unistd.h>

#include <filesystem>
#include <list>

namespace shapejit::test {
namespace {

namespace fs = std::filesystem;

using SharedCache = Site;

TEST_F(SharedCache, SixteenColdProcessesCompileEachKernelOnce) {
  std::list<Process> ranks;
  for (int rank = 0; rank < 16; ++rank) {
    ranks.emplace_back(Words{sibling("deploy_application"), "pools.json"},
                       options({{"SHAPEJIT_HOST_COMPILE_MS", "300"}}));
  }
  std::int64_t compiled = 0;
  for (Process& rank : ranks) {
    const Json report = report_of(rank.wait());
    EXPECT_EQ(number(report, "checked"), 2);
    compiled += number(report, "compiled");
  }
  EXPECT_GE(compiled, 3);
  EXPECT_EQ(compiled, entries().size());
}

TEST_F(SharedCache, KillingALocksHolderFreesThoseWhoWait) {
  SHAPEJIT_SKIP_ON_GPU();
  const Words line = {sibling("deploy_application"), manifest("fill.json", fill_kernel())};
  Process holder(line, options({{"SHAPEJIT_HOST_COMPILE_MS", "600000"}}));
  await_compiles(1);
  Process waiter(line, options());
  ::usleep(300'000);
  EXPECT_EQ(compiles(), 1);

  const auto start = std::chrono::steady_clock::now();
  holder.kill();
  await_compiles(2);
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(30));
  EXPECT_EQ(number(report_of(waiter.wait()), "compiled"), 1);
  EXPECT_EQ(command({"cache", "verify"}).exit_code, 0);
}

TEST_F(SharedCache, CutFlippedAndSwappedEntriesAreCompiledAgain) {
  warm();
  const std::vector<std::string> paths = entries();
  ASSERT_GE(paths.size(), 3);
  const std::string first = read_file(paths[0]);
  const auto expect_recompiled = [&](int count) {
    EXPECT_EQ(command({"cache", "verify"}).exit_code, 1);
    const Json report = report_of(application());
    EXPECT_EQ(number(report, "checked"), 2);
    EXPECT_EQ(number(report, "compiled"), count);
    EXPECT_EQ(command({"cache", "verify"}).exit_code, 0);
  };

  fs::resize_file(paths[0], first.size() / 2);
  fs::resize_file(paths[1], 0);
  expect_recompiled(2);

  std::string flipped = first;
  flipped[first.size() / 2] ^= 1;
  write_file(paths[0], flipped);
  expect_recompiled(1);

  fs::rename(paths[1], paths[0]);
  write_file(paths[1], first);
  expect_recompiled(2);
}

TEST_F(SharedCache, AMovedCacheStillHitsWithNoCompiler) {
  const std::int64_t kernels = number(warm(), "compiled");
  fs::rename(folder / "cache", folder / "moved här");
  const Json report = report_of(application(
      {"pools.json"}, {{"SHAPEJIT_CACHE_DIR", "moved här"}, {"SHAPEJIT_NVRTC", "./none.so"}}));
  EXPECT_EQ(number(report, "checked"), 2);
  EXPECT_EQ(number(report, "disk_hits"), kernels);
}

TEST_F(SharedCache, AnyChangeToAConstantAnOptionOrATemplateLineMisses) {
  const auto compiled = [&](const Variables& variables = {}) {
    return number(warm("fill.json", variables), "compiled");
  };
  manifest("fill.json", fill_kernel(1));
  EXPECT_EQ(compiled(), 1);
  EXPECT_EQ(compiled(), 0);
  EXPECT_EQ(compiled({{"SHAPEJIT_LINE_INFO", "1"}}), 1);

  manifest("fill.json", fill_kernel(2));
  EXPECT_EQ(compiled(), 1);
  for (const std::string file : {"fill.cuh", "value.cuh"}) {
    folder.write(file, read(file) + "// one more line\n");
    EXPECT_EQ(compiled(), 1) << file;
  }
  EXPECT_EQ(
      number(report_of(command({"warm", "fill.json", "--json", "--target", "sm_75"})), "compiled"),
      target == "sm_75" ? 0 : 1);
}

TEST_F(SharedCache, AChildForkedAfterWarmingRunsWithoutCompiling) {
  const Json report = report_of(application({"pools.json", target}));
  EXPECT_EQ(number(report, "checked"), 2);
  EXPECT_EQ(number(report, "compiled"), 0);
}

TEST_F(SharedCache, AStaticEngineExitsCleanly) {
  const ProcessResult result = application();
  EXPECT_EQ(result.exit_code, 0);
  EXPECT_EQ(result.err, "");
}

TEST_F(SharedCache, StaysUnderItsCap) {
  warm();
  const std::int64_t cap = number(report_of(command({"cache", "stats", "--json"})), "bytes") - 1;
  fs::remove_all(folder / "cache");
  const Variables capped = {{"SHAPEJIT_CACHE_MAX_SIZE", std::to_string(cap)}};
  EXPECT_EQ(number(report_of(application({"pools.json"}, capped)), "checked"), 2);
  EXPECT_THAT(number(report_of(command({"cache", "stats", "--json"})), "bytes"),
              testing::AllOf(testing::Gt(0), testing::Le(cap)));
}

TEST_F(SharedCache, TheDefaultFolderIsPrivate) {
  warm("pools.json", {{"SHAPEJIT_CACHE_DIR", std::nullopt}, {"XDG_CACHE_HOME", folder / "home"}});
  EXPECT_EQ(fs::status(folder / "home/shapejit").permissions(), fs::perms::owner_all);
}

class BrokenFolder : public Site {
 protected:
  /// `prefix` starts each process.
  void expect_one_warning(const std::string& cause, const Variables& variables,
                          const Words& prefix = {}) const {
    const auto run = [&](Words line) {
      line.insert(line.begin(), prefix.begin(), prefix.end());
      return run_process(line, options(variables));
    };
    const ProcessResult served = run({sibling("deploy_application"), "pools.json"});
    EXPECT_EQ(number(report_of(served), "checked"), 2);
    const ProcessResult bundled = run({command_path(), "precompile", "pools.json", "-o", "out",
                                       "--jobs", "3", "--target", target});
    for (const ProcessResult& result : {served, bundled}) {
      EXPECT_THAT(result, exits_saying(0, cause));
      EXPECT_EQ(count_lines(result.err), 1) << result;
    }
    EXPECT_THAT(run({command_path(), "warm", "pools.json", "--target", target}),
                exits_saying(1, cause));
  }
};

TEST_F(BrokenFolder, ReadOnly) {
  fs::create_directory(folder / "cache");
  fs::permissions(folder / "cache", fs::perms{0500});
  // Permissions bind root only once it gives up this capability.
  const Words as_anyone = {"setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"};
  expect_one_warning("Permission denied", {}, ::geteuid() == 0 ? as_anyone : Words{});
}

TEST_F(BrokenFolder, Full) {
  const char* const preloaded = std::getenv("LD_PRELOAD");
  const std::string before = preloaded != nullptr ? preloaded + std::string(":") : "";
  expect_one_warning("No space left", {{"SHAPEJIT_CACHE_DIR", "cache/full-disk"},
                                       {"LD_PRELOAD", before + sibling("deploy_full_disk.so")}});
  for (const auto& item : fs::recursive_directory_iterator(folder / "cache")) {
    EXPECT_TRUE(item.is_directory() || item.path().filename() == "lock") << item.path();
  }
}

TEST_F(BrokenFolder, MissingAndImpossibleToMake) {
  expect_one_warning("Not a directory", {{"SHAPEJIT_CACHE_DIR", "pools.json/cache"}});
}

}  // namespace
}  // namespace shapejit::test
