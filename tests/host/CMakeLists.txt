# Stand-ins for the CUDA driver and NVRTC, which run the real kernel templates on the CPU.

function(add_stand_in target)
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${target} SYSTEM PRIVATE ${SHAPEJIT_XXHASH_INCLUDE_DIR})
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/host)
endfunction()

add_stand_in(host_driver block.cpp context.cpp fiber.cpp library.cpp memory.cpp store.cpp
             stream.cpp)
set_target_properties(host_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
# Switching stacks would break a shadow stack, and the scheduler is the tests' inner loop.
target_compile_options(host_driver PRIVATE -O2 -fcf-protection=none)
set_source_files_properties(block.cpp fiber.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

# The examples use the CUDA runtime, whose symbols carry its name as their version.
set(runtime_name libcudart.so.${CUDAToolkit_VERSION_MAJOR})
file(CONFIGURE OUTPUT runtime.map CONTENT "@runtime_name@ { global: cuda*; local: *; };\n")
add_stand_in(host_runtime runtime.cpp)
target_include_directories(host_runtime SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(host_runtime PRIVATE host_driver)
target_link_options(host_runtime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/runtime.map)
set_target_properties(host_runtime PROPERTIES
  OUTPUT_NAME cudart SUFFIX .so.${CUDAToolkit_VERSION_MAJOR} CXX_VISIBILITY_PRESET default)

# Kernels are built by g++ whatever builds the project: the shim is written for it.
find_program(SHAPEJIT_HOST_KERNEL_COMPILER g++ REQUIRED)
execute_process(COMMAND ${SHAPEJIT_HOST_KERNEL_COMPILER} -dumpfullversion
                OUTPUT_VARIABLE compiler_version OUTPUT_STRIP_TRAILING_WHITESPACE)
set(runtimes "")
foreach(library libasan.so libubsan.so)
  execute_process(COMMAND ${SHAPEJIT_HOST_KERNEL_COMPILER} -print-file-name=${library}
                  OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND runtimes ${path})
endforeach()
list(JOIN runtimes ":" runtimes)
set(sanitizer_runtimes ${runtimes} PARENT_SCOPE)

file(READ abi.hpp abi_text)
file(READ shim.cuh shim_text)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS abi.hpp shim.cuh)
configure_file(toolchain.hpp.in toolchain.hpp @ONLY)

add_stand_in(host_nvrtc build.cpp nvrtc.cpp store.cpp)
target_include_directories(host_nvrtc PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(host_nvrtc PROPERTIES OUTPUT_NAME nvrtc)
