# lockstep_sources(VARIABLE [FOLDER])
#
# All sources in and below the folder, by default the current one. So adding a file takes no change to the build.
function(lockstep_sources variable)
  cmake_path(APPEND CMAKE_CURRENT_SOURCE_DIR ${ARGN} OUTPUT_VARIABLE folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.cu)
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# compile_by_folder(TARGET)
#
# With LOCKSTEP_UNITY, compiles the sources of each folder as one unit, which reads their headers once. So names in
# unnamed namespaces must differ within a folder.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${LOCKSTEP_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    # Highway includes such a file once for each instruction set.
    file(STRINGS ${source} includes_itself REGEX "hwy/foreach_target")
    if(NOT includes_itself)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME group)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()

# lockstep_room(NAME [ONLY file... | EXCEPT file...] [USES room...] [PUBLIC target...] [PRIVATE target...])
#
# Declares the library `lockstep_NAME`, of the sources in and below the current folder.
function(lockstep_room name)
  cmake_parse_arguments(PARSE_ARGV 1 room "" "" "ONLY;EXCEPT;USES;PUBLIC;PRIVATE")
  set(sources ${room_ONLY})
  if(NOT sources)
    lockstep_sources(sources)
    list(TRANSFORM room_EXCEPT PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
    list(REMOVE_ITEM sources "" ${room_EXCEPT})
  endif()
  add_library(lockstep_${name} STATIC ${sources})
  compile_by_folder(lockstep_${name})
  target_include_directories(lockstep_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ${PROJECT_SOURCE_DIR}/src)
  list(TRANSFORM room_USES PREPEND lockstep_)
  target_link_libraries(lockstep_${name} PUBLIC ${room_USES} ${room_PUBLIC} PRIVATE ${room_PRIVATE})
endfunction()
