foreach(route install archive fetch)
  add_test(NAME package.${route}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${route} ${PROJECT_BINARY_DIR})
  set_tests_properties(package.${route} PROPERTIES
    ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};SHAPEJIT_NVRTC=${CUDA_nvrtc_LIBRARY}" TIMEOUT 1500)
endforeach()
# It compiles the library again, so it starts first and gets the cores it uses.
set_tests_properties(package.fetch PROPERTIES COST 1000 PROCESSORS 2 SKIP_RETURN_CODE 77)
