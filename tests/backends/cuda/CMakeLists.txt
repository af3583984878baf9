if(NOT TARGET lockstep_cuda)
  return()
endif()

lockstep_test(cuda_plugin SOURCES plugin_test.cpp USES comm LINKS ${CMAKE_DL_LIBS})
target_compile_definitions(test_cuda_plugin PRIVATE CUDA_PLUGIN="$<TARGET_FILE:lockstep_cuda>")
add_dependencies(test_cuda_plugin lockstep_cuda)

set(name "cuda_plugin: it exports its two functions and nothing else")
add_test(NAME ${name} COMMAND ${CMAKE_NM} --dynamic --defined-only $<TARGET_FILE:lockstep_cuda>)
set_tests_properties(${name} PROPERTIES PASS_REGULAR_EXPRESSION
  "^[0-9a-f]+ T lockstep_cuda_fingerprint\n[0-9a-f]+ T lockstep_cuda_plugin\n$")

add_subdirectory(planning)
add_subdirectory(standins)
