lockstep_room(cuda_loader EXCEPT main.cpp USES core PRIVATE ${CMAKE_DL_LIBS})

# cuda_program(NAME FOLDER SOURCE...)
#
# Declares the program FOLDER/NAME, which finds NVIDIA's libraries as lockstep does. Its code goes into the target
# NAME_module, which is the one to link with.
function(cuda_program name folder)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  add_library(${name}_module MODULE ${ARGN})
  target_link_options(${name}_module PRIVATE LINKER:--no-undefined,--undefined=main,--version-script=${exports})
  set_target_properties(${name}_module PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${exports})

  add_executable(${name} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/main.cpp)
  target_link_libraries(${name} PRIVATE lockstep_cuda_loader ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})
  add_dependencies(${name} ${name}_module)
endfunction()
