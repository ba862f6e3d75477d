#include "cache/disk_store.hpp"

#include "cache/disk_layout.hpp"
#include "cache/samples.hpp"
#include "support/temp_folder.hpp"

#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <thread>

namespace shapejit::cache {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

class DiskStoreTest : public testing::Test {
 protected:
  [[nodiscard]] std::string path_of(const Entry& entry) const {
    return layout.entry_file(entry.compiler, entry.key);
  }

  /// The clock that stamps files may tick only every few milliseconds.
  void age(int number, std::chrono::seconds by) const {
    fs::last_write_time(path_of(sample_entry(number)), fs::file_time_type::clock::now() - by);
  }

  [[nodiscard]] std::uint64_t bytes_stored() const {
    std::uint64_t bytes = 0;
    for (const StoredFile& file : store.files()) bytes += file.bytes;
    return bytes;
  }

  const test::TempFolder scratch;
  const std::string folder = scratch / "nested/cache";
  const DiskLayout layout{folder};
  const DiskStore store{{.folder = folder}};
  const std::uint64_t entry_bytes = encode(sample_entry(0)).size();
};

TEST_F(DiskStoreTest, LookingMakesNothing) {
  EXPECT_FALSE(store.find(sample_entry(1).key));
  EXPECT_TRUE(store.files().empty());
  EXPECT_EQ(store.prune(0).entries, 0);
  EXPECT_TRUE(fs::is_empty(scratch.path()));
}

TEST_F(DiskStoreTest, TakesTheNewestSoundCompilerThatIsAccepted) {
  Entry entry = sample_entry(1);
  for (const CompilerVersion compiler : {CompilerVersion{12, 9}, {13, 0}, {12, 10}}) {
    entry.compiler = compiler;
    store.store(entry);
  }
  EXPECT_EQ(store.find(entry.key), sample_entry(1));
  EXPECT_EQ(store.find(entry.key, [](const Entry& each) { return each.compiler.major < 13; }),
            entry);
  EXPECT_FALSE(store.find(entry.key, [](const Entry&) { return false; }));

  fs::resize_file(path_of(sample_entry(1)), 10);
  EXPECT_EQ(store.find(entry.key), entry);
}

TEST_F(DiskStoreTest, AMisplacedEntryOrAPipeIsAMissAndIsReplaced) {
  const Entry entry = sample_entry(1);
  store.store(entry);
  store.store(sample_entry(2));
  fs::rename(path_of(sample_entry(2)), path_of(entry));
  EXPECT_FALSE(store.find(entry.key));

  fs::remove(path_of(entry));
  ASSERT_EQ(::mkfifo(path_of(entry).c_str(), 0600), 0);
  EXPECT_FALSE(store.find(entry.key));

  store.store(entry);
  EXPECT_EQ(store.find(entry.key), entry);
}

TEST_F(DiskStoreTest, EvictsTheLeastRecentlyUsed) {
  const DiskStore small({.folder = folder, .max_bytes = 3 * entry_bytes + 1});
  for (int number = 1; number <= 3; ++number) {
    small.store(sample_entry(number));
    age(number, 100s - number * 10s);
  }
  ASSERT_TRUE(small.find(sample_entry(1).key));
  small.store(sample_entry(4));
  EXPECT_FALSE(small.find(sample_entry(2).key));
  for (const int number : {1, 3, 4}) EXPECT_TRUE(small.find(sample_entry(number).key)) << number;
}

TEST_F(DiskStoreTest, StaysUnderItsCapAndListsTheFolderRarely) {
  constexpr int room = 100;
  constexpr int inserts = 400;
  const DiskStore small({.folder = folder, .max_bytes = room * entry_bytes});
  small.store(sample_entry(0));
  // Only a listing removes a dead writer's file, so one shows when the folder was listed.
  const std::string witness = path_of(sample_entry(0)) + ".tmp-0123456789abcdef";
  int listings = 0;
  for (int number = 1; number < inserts; ++number) {
    write_file(witness, "");
    small.store(sample_entry(number));
    listings += fs::exists(witness) ? 0 : 1;
    if (number % 7 == 0) {
      ASSERT_LE(bytes_stored(), small.max_bytes());
    }
  }
  EXPECT_EQ(listings, (inserts - room) / (room / 10));
  EXPECT_GE(bytes_stored(), small.max_bytes() * 9 / 10);
}

TEST_F(DiskStoreTest, RecountsWhenItsTotalIsDamagedOrEntriesWereDeleted) {
  const DiskStore small({.folder = folder, .max_bytes = 4 * entry_bytes});
  for (int number = 0; number < 4; ++number) small.store(sample_entry(number));
  write_file(layout.lock_file(), std::string(16, '\0'));
  small.store(sample_entry(4));
  EXPECT_EQ(bytes_stored(), small.max_bytes());

  fs::remove_all(layout.compiler_folder(sample_entry(0).compiler));
  for (int number = 5; number < 9; ++number) small.store(sample_entry(number));
  EXPECT_EQ(bytes_stored(), small.max_bytes());
}

TEST_F(DiskStoreTest, AnEntryOverTheCapEvictsNothing) {
  const DiskStore small({.folder = folder, .max_bytes = 2 * entry_bytes});
  small.store(sample_entry(1));
  EXPECT_THAT([&] { small.store(sample_entry(2, 2 * entry_bytes)); }, fails_with("size limit"));
  EXPECT_TRUE(small.find(sample_entry(1).key));
}

TEST_F(DiskStoreTest, ClearingTouchesOnlyItsOwnFiles) {
  const Entry entry = sample_entry(1);
  store.store(entry);
  const std::string name = entry.key.hex() + ".kernel";
  const std::string elsewhere = scratch / "elsewhere";
  const std::vector<std::string> foreign = {
      folder + "/tuning.json",
      folder + "/" + name,
      layout.root() + "/notes.txt",
      layout.root() + "/nvrtc-13.0.old/" + name.substr(0, 2) + "/" + name,
      layout.compiler_folder(entry.compiler) + "/zz/" + name,
      path_of(entry) + ".backup",
      path_of(entry) + ".tmp-mine",
      elsewhere + "/" + name.substr(0, 2) + "/" + name};
  for (const std::string& path : foreign) {
    fs::create_directories(fs::path(path).parent_path());
    write_file(path, encode(entry));
  }
  fs::create_directory_symlink(elsewhere, layout.compiler_folder({12, 4}));

  const Removed removed = store.prune(0);
  EXPECT_EQ(removed.entries, 1);
  EXPECT_EQ(removed.bytes, entry_bytes);
  EXPECT_FALSE(fs::exists(path_of(entry)));
  for (const std::string& path : foreign) EXPECT_TRUE(fs::exists(path)) << path;
}

using DiskStoreThreads = DiskStoreTest;

TEST_F(DiskStoreThreads, EachKeyIsBuiltOnce) {
  constexpr int keys = 20;
  std::atomic<int> built = 0;
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int number = 0; number < keys; ++number) {
        const Entry entry = sample_entry(number);
        const FileLock lock = store.lock(entry.key);
        if (store.find(entry.key)) continue;
        std::this_thread::sleep_for(1ms);
        store.store(entry);
        ++built;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(built, keys);
}

}  // namespace
}  // namespace shapejit::cache
