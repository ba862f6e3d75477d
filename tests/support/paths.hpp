#pragma once

#include <string>

namespace shapejit::test {

/// This test program.
std::string program_path();

/// The `shapejit` command, which lies beside this program.
std::string command_path();

/// A file of the checkout, such as "bench/workloads/dense.json". SHAPEJIT_TEST_SOURCE_DIR names
/// the checkout for a program that was copied to another machine.
std::string source_path(const std::string& relative);

/// NVIDIA's NVRTC, as a value for SHAPEJIT_NVRTC. Its cubins do not load on the stand-in driver.
std::string real_nvrtc_path();

/// The folder of the stand-in libcuda.so.1 and libnvrtc.so.
std::string stand_in_folder();

/// The ASan and UBSan libraries that host kernels need, as a value for LD_PRELOAD.
std::string sanitizer_runtimes();

}  // namespace shapejit::test
