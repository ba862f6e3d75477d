shapejit_add_tests(deploy)

add_executable(deploy_application programs/application.cpp)
target_link_libraries(deploy_application PRIVATE shapejit_private shapejit_test_support)

add_library(deploy_full_disk MODULE programs/full_disk.cpp)
set_target_properties(deploy_full_disk PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_dependencies(deploy_tests shapejit_command deploy_application deploy_full_disk)
