#include "cache/bundle.hpp"

#include "cache/bundle_format.hpp"
#include "cache/bytes.hpp"
#include "cache/samples.hpp"
#include "support/files.hpp"
#include "support/temp_folder.hpp"

#include <algorithm>
#include <filesystem>

namespace shapejit::cache {
namespace {

using testing::HasSubstr;

Bundle::Contents sample_contents(int entries = 2) {
  Bundle::Contents contents{.plans = {{"p", 80, "early"}, {"p", 86, "late"}, {"q", 80, "only"}}};
  for (int number = 0; number < entries; ++number) {
    contents.entries.push_back(sample_entry(number, 8));
  }
  return contents;
}

std::string sample_bytes(int entries = 2) {
  return encode_bundle("0.0.7", "the manifest", sample_contents(entries));
}

TEST(Bundle, FindsEveryEntryInAFileAndInUnalignedMemory) {
  constexpr int entries = 300;
  const test::TempFolder folder;
  const std::string padded = "x" + sample_bytes(entries) + '\0';
  for (const Bundle& bundle : {Bundle::open(folder.write("bundle", sample_bytes(entries))),
                               Bundle::from_memory(std::string_view(padded).substr(1))}) {
    EXPECT_EQ(bundle.release(), "0.0.7");
    EXPECT_EQ(bundle.manifest(), "the manifest");
    for (int number = 0; number < entries; ++number) {
      ASSERT_EQ(bundle.find(sample_entry(number).key), sample_entry(number, 8));
      ASSERT_FALSE(bundle.find(sample_entry(entries + number).key));
    }
    EXPECT_EQ(bundle.contents().entries.size(), entries);
  }
}

TEST(Bundle, GivesThePlanOfTheLatestCompatibleArchitecture) {
  const std::string bytes = sample_bytes();
  const Bundle bundle = Bundle::from_memory(bytes);
  EXPECT_EQ(bundle.find_plan("p", 80), (BundledPlan{"p", 80, "early"}));
  EXPECT_EQ(bundle.find_plan("p", 89), (BundledPlan{"p", 86, "late"}));
  EXPECT_EQ(bundle.find_plan("q", 89), (BundledPlan{"q", 80, "only"}));
  EXPECT_FALSE(bundle.find_plan("r", 80));
  EXPECT_FALSE(bundle.find_plan("p", 75));
  EXPECT_FALSE(bundle.find_plan("p", 90));
  EXPECT_THAT(bundle.miss_note(90), HasSubstr("built for sm_80, sm_86, and this GPU needs sm_90"));
  EXPECT_THAT(bundle.miss_note(89), HasSubstr("built by shapejit 0.0.7"));
}

TEST(Bundle, ItsBytesDoNotDependOnOrderOrRepeats) {
  Bundle::Contents contents = sample_contents(20);
  std::ranges::reverse(contents.entries);
  std::ranges::reverse(contents.plans);
  contents.entries.push_back(contents.entries.front());
  EXPECT_EQ(encode_bundle("0.0.7", "the manifest", contents), sample_bytes(20));
}

TEST(Bundle, EveryCutIsRefusedAndEveryFlipIsNoticed) {
  const std::string bytes = sample_bytes();
  const Entry entry = sample_entry(0, 8);
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    SCOPED_TRACE(at);
    EXPECT_THROW((void)Bundle::from_memory(std::string_view(bytes).substr(0, at)), InputError);
    std::string flipped = bytes;
    flipped[at] = static_cast<char>(flipped[at] ^ 1 << at % 8);
    EXPECT_THROW((void)Bundle::from_memory(flipped).contents(), InputError);
    try {
      EXPECT_EQ(Bundle::from_memory(flipped).find(entry.key), entry);
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("the bundle in memory"));
    }
  }
}

TEST(Bundle, SaysWhatIsWrongWithAFile) {
  const test::TempFolder folder;
  const auto opening = [](const std::string& path) { return [=] { return Bundle::open(path); }; };
  EXPECT_THAT(opening(folder / "none"), fails_with("No such file"));
  EXPECT_THAT(opening(folder.path()), fails_with("not a regular file"));
  EXPECT_THAT(opening(folder.write("empty", "")), fails_with("not a shapejit bundle"));
  EXPECT_THAT(opening(folder.write("cut", sample_bytes().substr(0, 99))), fails_with("cut short"));
}

TEST(Bundle, OutlivesItsFileBeingReplacedOrOverwritten) {
  const test::TempFolder folder;
  const std::string path = folder.write("bundle", sample_bytes());
  const Bundle replaced = Bundle::open(path);
  write_file(path, sample_bytes(1));
  EXPECT_TRUE(replaced.find(sample_entry(1).key));

  const Bundle overwritten = Bundle::open(path);
  std::filesystem::resize_file(path, 0);
  EXPECT_THAT([&] { return overwritten.find(sample_entry(0).key); }, fails_with("damaged"));
}

TEST(Bundle, OfAnotherFormatGivesOnlyItsManifest) {
  std::string bytes = sample_bytes();
  std::string header = bytes.substr(0, bundle_format::header_bytes - 8);
  header[bundle_format::magic.size()] = 2;
  bytes.replace(0, bundle_format::header_bytes, ByteWriter().raw(header).seal());
  const Bundle bundle = Bundle::from_memory(bytes);
  EXPECT_EQ(bundle.manifest(), "the manifest");
  EXPECT_FALSE(bundle.find(sample_entry(0).key));
  EXPECT_FALSE(bundle.find_plan("p", 80));
  EXPECT_THAT(bundle.miss_note(80), HasSubstr("bundle format 2"));
}

}  // namespace
}  // namespace shapejit::cache
