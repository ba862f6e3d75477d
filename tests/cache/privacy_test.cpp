#include "cache/disk_layout.hpp"
#include "cache/disk_store.hpp"
#include "cache/samples.hpp"
#include "support/temp_folder.hpp"

#include <sys/stat.h>

#include <filesystem>

namespace shapejit::cache {
namespace {

namespace fs = std::filesystem;

class Privacy : public testing::Test {
 protected:
  ~Privacy() override { ::umask(old_umask_); }

  void make_folder(unsigned mode) const {
    fs::create_directory(folder);
    fs::permissions(folder, fs::perms{mode});
  }

  void expect_modes(unsigned of_folders, unsigned of_files) const {
    int seen = 0;
    for (const fs::directory_entry& item : fs::recursive_directory_iterator(folder)) {
      EXPECT_EQ(item.status().permissions(), fs::perms{item.is_directory() ? of_folders : of_files})
          << item.path();
      ++seen;
    }
    EXPECT_EQ(seen, 5);
  }

  const test::TempFolder scratch;
  const std::string folder = scratch / "cache";
  const Entry entry = sample_entry(1);

 private:
  mode_t old_umask_ = ::umask(0);
};

TEST_F(Privacy, ANewFolderIsPrivateWhateverTheUmask) {
  DiskStore({.folder = folder}).store(entry);
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms{0700});
  expect_modes(0700, 0600);
}

TEST_F(Privacy, AFolderThatOthersCanOnlyReadIsNotShared) {
  make_folder(0755);
  DiskStore({.folder = folder}).store(entry);
  expect_modes(0700, 0600);
}

TEST_F(Privacy, AChosenGroupFolderIsSharedWhateverTheUmask) {
  make_folder(0770);
  ::umask(077);
  DiskStore({.folder = folder}).store(entry);
  expect_modes(02770, 0660);
}

TEST_F(Privacy, AScratchFolderIsPrivateAndWhatOthersCouldPlantIsRefused) {
  make_folder(01777);
  const DiskStore store({.folder = folder});
  store.store(entry);
  expect_modes(0700, 0600);

  fs::permissions(DiskLayout(folder).root(), fs::perms::all);
  EXPECT_FALSE(store.find(entry.key));
  EXPECT_THAT([&] { store.store(entry); }, fails_with("other users can write to"));
}

TEST_F(Privacy, TheDefaultFolderIsRefusedIfOthersCanWriteToIt) {
  const DiskStore store({.folder = folder, .chosen = false});
  store.store(entry);
  ASSERT_TRUE(store.find(entry.key));

  fs::permissions(folder, fs::perms::all);
  EXPECT_FALSE(store.find(entry.key));
  EXPECT_THAT([&] { store.store(entry); }, fails_with("other users can write to"));
  EXPECT_TRUE(DiskStore({.folder = folder}).find(entry.key));
}

TEST_F(Privacy, TwoUsersShareAChosenFolderAndNoOther) {
  if (::geteuid() != 0) GTEST_SKIP() << "needs root, to act as two users";
  constexpr unsigned team = 61000;
  fs::permissions(scratch.path(), fs::perms{0755});
  make_folder(0770);
  ASSERT_EQ(::chown(folder.c_str(), 61001, team), 0);
  const auto as_user = [](unsigned user, const std::function<bool()>& body) {
    return succeeds(
        start_child([&] { return ::setgid(team) == 0 && ::setuid(user) == 0 && body(); }));
  };

  const DiskStore store({.folder = folder});
  EXPECT_TRUE(as_user(61001, [&] { return store.store(entry), true; }));
  EXPECT_TRUE(as_user(61002, [&] { return store.find(entry.key) == entry; }));
  EXPECT_TRUE(as_user(61002, [&] { return store.lock(entry.key).held(); }));
  EXPECT_TRUE(as_user(61002, [&] { return store.store(sample_entry(2)), true; }));
  fs::permissions(folder, fs::perms{0750});
  EXPECT_TRUE(as_user(
      61002, [&] { return !DiskStore({.folder = folder, .chosen = false}).find(entry.key); }));
  EXPECT_TRUE(as_user(61002, [&] { return store.prune(0).entries == 2; }));
}

}  // namespace
}  // namespace shapejit::cache
