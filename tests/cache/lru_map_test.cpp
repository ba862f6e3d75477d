#include "cache/lru_map.hpp"

#include <gtest/gtest.h>

#include <string>

namespace shapejit::cache {
namespace {

TEST(LruMap, DropsTheLeastRecentlyUsed) {
  LruMap<std::string, int> map(2);
  map.insert("a", 1);
  map.insert("b", 2);
  ASSERT_NE(map.find("a"), nullptr);
  map.insert("c", 3);
  EXPECT_EQ(map.find("b"), nullptr);
  EXPECT_EQ(*map.find("a"), 1);
  EXPECT_EQ(*map.find("c"), 3);
}

TEST(LruMap, CountsCostsAndKeepsTheNewest) {
  LruMap<int, int> map(10);
  map.insert(1, 1, 4);
  map.insert(2, 2, 4);
  map.insert(1, 5, 6);
  EXPECT_EQ(map.cost(), 10);
  EXPECT_EQ(*map.find(1), 5);

  map.insert(3, 3, 11);
  EXPECT_EQ(map.size(), 1);
  EXPECT_EQ(*map.find(3), 3);

  map.clear();
  EXPECT_EQ(map.cost(), 0);
  EXPECT_EQ(map.find(3), nullptr);
}

}  // namespace
}  // namespace shapejit::cache
