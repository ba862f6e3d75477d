#pragma once

// Where the tests run. `main` picks the real GPU if there is one, and else the stand-in driver and
// compiler of tests/host. It sets the environment to match, so child processes do the same, and
// points the kernel cache at a temporary folder. docs/testing.md lists the variables.

#include <cstdint>

namespace shapejit::test {

/// False on the stand-ins.
bool on_gpu();

/// `count` seeded cases times SHAPEJIT_TEST_EFFORT (by default 1, and 4 on a GPU); at least one.
int scaled(int count);

/// SHAPEJIT_TEST_SEED, by default 0. Every `Random` mixes it in.
std::uint64_t run_seed();

}  // namespace shapejit::test

#define SHAPEJIT_SKIP_WITHOUT_GPU() \
  if (!::shapejit::test::on_gpu()) GTEST_SKIP() << "needs a real GPU"

#define SHAPEJIT_SKIP_ON_GPU() \
  if (::shapejit::test::on_gpu()) GTEST_SKIP() << "needs the stand-in driver"
