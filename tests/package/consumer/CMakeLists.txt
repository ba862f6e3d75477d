cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(SHAPEJIT_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(shapejit GIT_REPOSITORY ${SHAPEJIT_GIT_URL} GIT_TAG ${SHAPEJIT_GIT_TAG})
  FetchContent_MakeAvailable(shapejit)
else()
  find_package(shapejit 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE shapejit::shapejit)

add_custom_command(
  OUTPUT kernels.bundle
  COMMAND shapejit::command precompile ${PROJECT_SOURCE_DIR}/manifest.json -o kernels.bundle
  DEPENDS manifest.json shapejit::command
  VERBATIM)
add_custom_target(kernels ALL DEPENDS kernels.bundle)
