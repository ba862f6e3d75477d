#include "cache/bytes.hpp"
#include "cache/samples.hpp"

#include <set>

namespace shapejit::cache {
namespace {

TEST(Key, DependsOnEveryValueAndOnWhereTextsEnd) {
  const std::set<Key> keys = {Hasher().finish(),
                              Hasher().add("").finish(),
                              Hasher().add("ab").add("c").finish(),
                              Hasher().add("a").add("bc").finish(),
                              Hasher().add("abc").add(1).finish(),
                              Hasher().add("abc").add(std::int64_t{1} << 32 | 1).finish(),
                              Hasher().add(Key{1, 2}).finish(),
                              Hasher().add(Key{2, 1}).finish()};
  EXPECT_EQ(keys.size(), 8);
}

TEST(Key, ReadsOnlyWhatItWrites) {
  const Key key{.high = 0xab, .low = ~std::uint64_t{0}};
  EXPECT_EQ(key.hex(), "00000000000000abffffffffffffffff");
  EXPECT_EQ(Key::parse(key.hex()), key);
  EXPECT_EQ(Key::parse(key.hex() + "0"), std::nullopt);
  EXPECT_EQ(Key::parse("00000000000000ABffffffffffffffff"), std::nullopt);
  EXPECT_EQ(Key::parse(""), std::nullopt);
}

TEST(Entry, RoundTrips) {
  EXPECT_EQ(decode_entry(encode(sample_entry(7))), sample_entry(7));
  EXPECT_EQ(decode_entry(encode(Entry{})), Entry{});
}

TEST(Entry, EveryCutFlipAndExtensionIsNoticed) {
  const std::string bytes = encode(sample_entry(1, 40));
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_FALSE(decode_entry(bytes.substr(0, at))) << "cut at " << at;
    for (int bit = 0; bit < 8; ++bit) {
      std::string flipped = bytes;
      flipped[at] = static_cast<char>(flipped[at] ^ 1 << bit);
      EXPECT_FALSE(decode_entry(flipped)) << "flipped at " << at;
    }
  }
  EXPECT_FALSE(decode_entry(bytes + '\0'));
}

TEST(Entry, AnotherVersionIsNotRead) {
  std::string body = encode(sample_entry(1));
  body.resize(body.size() - 8);
  ASSERT_TRUE(decode_entry(ByteWriter().raw(body).seal()));
  body[8] = 2;
  EXPECT_FALSE(decode_entry(ByteWriter().raw(body).seal()));
}

}  // namespace
}  // namespace shapejit::cache
