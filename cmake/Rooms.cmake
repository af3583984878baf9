include(Profiles)
include(Units)

compiler_profile(default OPTIONS $<$<CONFIG:Release>:-O1> HEADERS <nlohmann/json.hpp> LINKS nlohmann_json::nlohmann_json)
# Converting samples is plain loops over bytes, which GCC leaves scalar at -O2.
compiler_profile(hot OPTIONS -ftree-vectorize HEADERS <nlohmann/json.hpp> LINKS nlohmann_json::nlohmann_json)

# lockstep_sources(VARIABLE [FOLDER])
#
# All sources in and below the folder, by default the current one. So adding a file takes no change to the build.
function(lockstep_sources variable)
  cmake_path(APPEND CMAKE_CURRENT_SOURCE_DIR ${ARGN} OUTPUT_VARIABLE folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.cu)
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# lockstep_room(NAME [BY_FOLDER] [PROFILE name] [ONLY file... | EXCEPT file...] [USES room...] [PUBLIC target...]
#               [PRIVATE target...])
#
# Declares the library `lockstep_NAME`, of the sources in and below the current folder. They compile as one unit, or
# as one for each folder.
function(lockstep_room name)
  cmake_parse_arguments(PARSE_ARGV 1 room BY_FOLDER PROFILE "ONLY;EXCEPT;USES;PUBLIC;PRIVATE")
  set(sources ${room_ONLY})
  if(NOT sources)
    lockstep_sources(sources)
    list(TRANSFORM room_EXCEPT PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
    list(REMOVE_ITEM sources "" ${room_EXCEPT})
  endif()
  add_library(lockstep_${name} STATIC ${sources})
  if(room_BY_FOLDER)
    set(units BY_FOLDER)
  endif()
  compile_in_units(lockstep_${name} ${units})
  if(room_PROFILE)
    use_profile(lockstep_${name} ${room_PROFILE})
  elseif(name IN_LIST LOCKSTEP_HOT_ROOMS)
    use_profile(lockstep_${name} hot)
  else()
    use_profile(lockstep_${name} default)
  endif()
  target_include_directories(lockstep_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ${PROJECT_SOURCE_DIR}/src)
  list(TRANSFORM room_USES PREPEND lockstep_)
  target_link_libraries(lockstep_${name} PUBLIC ${room_USES} ${room_PUBLIC} PRIVATE ${room_PRIVATE})
endfunction()

# link_hot_rooms_first(TARGET)
#
# Of a template's copies the linker keeps the first, which should not be one that was compiled with -O1.
function(link_hot_rooms_first target)
  foreach(room IN LISTS LOCKSTEP_HOT_ROOMS ITEMS cpu)
    target_link_libraries(${target} PRIVATE $<TARGET_OBJECTS:lockstep_${room}>)
  endforeach()
endfunction()
