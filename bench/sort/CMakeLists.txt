# The scan and the sort beside CUB's. This alone needs nvcc, so it is built only on request:
#     cmake --build build --target sort_bench
add_custom_command(
  OUTPUT cub.o
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O2 -arch=sm_90 -c
          ${CMAKE_CURRENT_SOURCE_DIR}/cub.cu -o cub.o
  DEPENDS cub.cu cub.hpp
  VERBATIM)
add_executable(sort_bench EXCLUDE_FROM_ALL main.cpp ${CMAKE_CURRENT_BINARY_DIR}/cub.o)
target_include_directories(sort_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(sort_bench PRIVATE shapejit_private CUDA::cudart_static)
