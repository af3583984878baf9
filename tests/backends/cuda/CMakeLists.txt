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

# The planning tests once more, behind lockstep's own loader, for tests/jobs/test_nvidia_libraries.py.
target_compile_options(test_cuda_planning PRIVATE -fPIC)
get_target_property(planning_libraries test_cuda_planning LINK_LIBRARIES)
cuda_program(cuda_planning ${CMAKE_CURRENT_BINARY_DIR} $<TARGET_OBJECTS:test_cuda_planning>)
target_link_libraries(cuda_planning_module PRIVATE ${planning_libraries})
add_dependencies(cuda_planning_module test_cuda_planning)
