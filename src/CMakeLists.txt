file(GLOB_RECURSE templates CONFIGURE_DEPENDS templates/*.cuh)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_SOURCE_DIR}/templates -DOUTPUT=embedded.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${templates} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  COMMENT "Embedding the kernel templates"
  VERBATIM)

# The command and the tests link this archive, where the private parts are within reach.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(shapejit_private STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
target_include_directories(shapejit_private PUBLIC ${PROJECT_SOURCE_DIR}/include . templates)
target_include_directories(shapejit_private SYSTEM PRIVATE ${SHAPEJIT_XXHASH_INCLUDE_DIR})
target_compile_definitions(shapejit_private PRIVATE SHAPEJIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(shapejit_private
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE spdlog::spdlog)
