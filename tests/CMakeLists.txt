include(GoogleTest)

# Test code gains nothing from more, and is most of what a full build compiles.
add_compile_options($<$<CONFIG:Release>:-O1>)

add_subdirectory(host)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(shapejit_test_support STATIC ${support_sources})
target_include_directories(shapejit_test_support PUBLIC .)
target_link_libraries(shapejit_test_support PUBLIC shapejit_private GTest::gtest GTest::gmock)
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS
  "SHAPEJIT_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";SHAPEJIT_REAL_NVRTC=\"${CUDA_nvrtc_LIBRARY}\";SHAPEJIT_SANITIZER_RUNTIMES=\"${sanitizer_runtimes}\"")
add_dependencies(shapejit_test_support host_driver host_nvrtc)

# The sources of each folder NAME become the program NAME_tests. One that has its own
# CMakeLists.txt decides for itself, and may call this function.
function(shapejit_add_tests name)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${name}/*.cpp)
  if(sources)
    add_executable(${name}_tests ${sources})
    target_link_libraries(${name}_tests PRIVATE shapejit_test_support)
    gtest_discover_tests(${name}_tests TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST
                         DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES TIMEOUT 900)
  endif()
endfunction()

file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp */CMakeLists.txt)
list(TRANSFORM entries REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
list(REMOVE_ITEM folders host support)
foreach(folder IN LISTS folders)
  if(${folder}/CMakeLists.txt IN_LIST entries)
    add_subdirectory(${folder})
  else()
    shapejit_add_tests(${folder})
  endif()
endforeach()
