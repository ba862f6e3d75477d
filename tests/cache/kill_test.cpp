#include "cache/disk_layout.hpp"
#include "cache/disk_store.hpp"
#include "cache/samples.hpp"
#include "support/temp_folder.hpp"

#include <fcntl.h>
#include <sys/ptrace.h>

#include <csignal>
#include <filesystem>

namespace shapejit::cache {
namespace {

using namespace std::chrono_literals;

enum class Ending { killed, finished, untraceable };

/// Runs `body` in a child, and kills that when it has entered or left a system call `stops` times.
/// Files change only in system calls, so counting upwards tries every state they can be left in.
Ending kill_after(int stops, const std::function<void()>& body) {
  const pid_t child = start_child([&] {
    if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) return false;
    ::raise(SIGSTOP);
    body();
    return true;
  });
  int status = 0;
  ::waitpid(child, &status, 0);
  if (!WIFSTOPPED(status)) return Ending::untraceable;
  for (int stop = 0; stop < stops; ++stop) {
    ::ptrace(PTRACE_SYSCALL, child, nullptr, nullptr);
    ::waitpid(child, &status, 0);
    if (WIFEXITED(status)) {
      EXPECT_EQ(WEXITSTATUS(status), 0);
      return Ending::finished;
    }
  }
  ::kill(child, SIGKILL);
  ::waitpid(child, &status, 0);
  return Ending::killed;
}

/// The number of entries that are there before the one whose writer is killed. Three fill the
/// cache.
class KilledWriter : public testing::TestWithParam<int> {};

TEST_P(KilledWriter, BlocksNobodyAndLeavesNoBadEntry) {
  const Entry entry = sample_entry(9);
  const std::uint64_t cap = 3 * encode(entry).size();
  int stops = 0;
  for (Ending ending = Ending::killed; ending == Ending::killed; ++stops) {
    SCOPED_TRACE(testing::Message() << "killed at stop " << stops);
    const test::TempFolder scratch;
    const DiskStore store({.folder = scratch / "cache", .max_bytes = cap});
    for (int number = 0; number < GetParam(); ++number) store.store(sample_entry(number));

    ending = kill_after(stops, [&] {
      const FileLock lock = store.lock(entry.key);
      store.store(entry);
    });
    if (ending == Ending::untraceable) GTEST_SKIP() << "needs ptrace, to stop its own child";

    for (const StoredFile& file : store.files()) ASSERT_TRUE(DiskStore::read(file)) << file.path;
    const auto start = std::chrono::steady_clock::now();
    ASSERT_TRUE(store.lock(entry.key).held());
    store.store(sample_entry(8));
    ASSERT_LT(std::chrono::steady_clock::now() - start, 9s) << "it waited for the dead writer";
    ASSERT_LE(store.files().size(), 3);
    store.prune(cap);
    ASSERT_TRUE(DiskLayout(store.folder()).list().temporaries.empty());
    store.store(entry);
    ASSERT_EQ(store.find(entry.key), entry);
  }
  EXPECT_GT(stops, 40);
}

INSTANTIATE_TEST_SUITE_P(EmptyAndFull, KilledWriter, testing::Values(0, 3));

class Locks : public testing::Test {
 protected:
  [[nodiscard]] FileLock lock(std::int64_t byte, std::chrono::milliseconds patience) const {
    return {Descriptor(::open(path.c_str(), O_RDWR)), byte, patience};
  }

  const test::TempFolder scratch;
  const std::string path = scratch.write("lock", "");
};

TEST_F(Locks, AStoppedHolderDelaysOnlyItsOwnKeyAndNotForever) {
  const pid_t holder = start_child([&] {
    const FileLock held = lock(1, 0ms);
    return ::raise(SIGSTOP) == 0;
  });
  ::waitpid(holder, nullptr, WUNTRACED);
  EXPECT_FALSE(lock(1, 20ms).held());
  EXPECT_TRUE(lock(2, 0ms).held());
  ::kill(holder, SIGKILL);
  EXPECT_TRUE(lock(1, 60s).held());
  ::waitpid(holder, nullptr, 0);
}

TEST_F(Locks, AChildForkedMeanwhileDoesNotKeepTheLock) {
  std::optional<FileLock> held = lock(1, 0ms);
  ASSERT_TRUE(held->held());
  const pid_t child = start_child([] { return ::pause() == 0; });
  held.reset();
  EXPECT_TRUE(lock(1, 0ms).held());
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
}

TEST_F(Locks, HitsTakeNone) {
  const DiskStore store({.folder = scratch / "cache"});
  const Entry entry = sample_entry(1);
  store.store(entry);
  const FileLock held = store.lock(entry.key);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(store.find(entry.key), entry);
  EXPECT_LT(std::chrono::steady_clock::now() - start, 9s);
}

}  // namespace
}  // namespace shapejit::cache
