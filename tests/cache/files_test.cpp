#include "support/files.hpp"

#include "cache/samples.hpp"
#include "support/temp_folder.hpp"

#include <filesystem>

namespace shapejit::cache {
namespace {

namespace fs = std::filesystem;

TEST(Files, ReadingNamesTheCause) {
  const test::TempFolder folder;
  const std::string path = folder.write("five", "12345");
  EXPECT_EQ(read_file(path, 5), "12345");
  EXPECT_THAT([&] { return read_file(path, 4); }, fails_with("limit of 4 bytes"));
  EXPECT_THAT([&] { return read_file("/dev/zero", 4); }, fails_with("limit of 4 bytes"));
  EXPECT_THAT([&] { return read_file(folder.path(), 4); }, fails_with("is a folder"));
  EXPECT_THAT([&] { return read_file(folder / "none", 4); }, fails_with("No such file"));
}

TEST(Files, AnAbandonedWriteLeavesNoTrace) {
  const test::TempFolder folder;
  const std::string path = folder.write("file", "old");
  AtomicFile(path).write("new");
  EXPECT_EQ(read_file(path, 9), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(Files, ReplacingKeepsLinksAndPermissions) {
  const test::TempFolder folder;
  const std::string path = folder.write("file", "old");
  fs::permissions(path, fs::perms{0640});
  fs::create_symlink("file", folder / "link");
  write_file(folder / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(read_file(path, 9), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms{0640});
}

TEST(Files, WritingNamesTheCause) {
  const test::TempFolder folder;
  EXPECT_THAT([&] { write_file(folder / "none/file", "x"); }, fails_with("No such file"));
  EXPECT_THAT([&] { write_file(folder.path(), "x"); }, fails_with("Is a directory"));
  EXPECT_THAT([&] { const AtomicFile file(""); }, fails_with("path is empty"));
}

TEST(Files, TheLongestNameCanBeWritten) {
  const test::TempFolder folder;
  const std::string path = folder / std::string(255, 'n');
  write_file(path, "x");
  EXPECT_EQ(read_file(path, 1), "x");
}

}  // namespace
}  // namespace shapejit::cache
