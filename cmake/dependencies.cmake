# An installed package is used if there is one. Otherwise a pinned release is fetched and built.

include(FetchContent)

# A function, so that these settings do not reach shapejit's own targets or a parent project's.
function(shapejit_fetch name repository tag)
  set(BUILD_SHARED_LIBS OFF)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
  set(FMT_INSTALL OFF)
  set(INSTALL_GTEST OFF)
  set(SPDLOG_FMT_EXTERNAL ON)
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag}
                       GIT_SHALLOW ON SYSTEM ${ARGN})
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

macro(shapejit_require target package version repository tag)
  if(NOT TARGET ${target})
    find_package(${package} ${version} QUIET CONFIG)
  endif()
  if(NOT TARGET ${target})
    shapejit_fetch(${package} ${repository} ${tag})
  endif()
endmacro()

find_package(Threads REQUIRED)
shapejit_require(fmt::fmt fmt 9 fmtlib/fmt 9.1.0)
shapejit_require(spdlog::spdlog spdlog 1.10 gabime/spdlog v1.10.0)
shapejit_require(nlohmann_json::nlohmann_json nlohmann_json 3.11 nlohmann/json v3.11.2)
shapejit_require(CLI11::CLI11 CLI11 2.1 CLIUtils/CLI11 v2.1.2)
if(SHAPEJIT_BUILD_TESTS)
  shapejit_require(GTest::gmock GTest 1.12 google/googletest release-1.12.1)
endif()

find_path(SHAPEJIT_XXHASH_INCLUDE_DIR xxhash.h)
if(NOT SHAPEJIT_XXHASH_INCLUDE_DIR)
  # Only its header is used, so the folder named here has no CMakeLists.txt.
  shapejit_fetch(xxhash Cyan4973/xxHash v0.8.1 SOURCE_SUBDIR doc)
  set(SHAPEJIT_XXHASH_INCLUDE_DIR ${xxhash_SOURCE_DIR})
endif()

# The library takes only the NVTX header from the toolkit, and does without.
if(SHAPEJIT_BUILD_TESTS)
  find_package(CUDAToolkit 12.4 REQUIRED)
else()
  find_package(CUDAToolkit QUIET)
endif()
