shapejit_add_tests(engine)
if(CUDAToolkit_FOUND)
  target_include_directories(engine_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()
