lockstep_room(observe USES core system)

# The report's page, style and script become string constants.
foreach(asset page.html style.css readout.js)
  string(MAKE_C_IDENTIFIER ${asset} name)
  file(READ report/${asset} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/${asset})
endforeach()
configure_file(report/assets.hpp.in generated/report_assets.hpp @ONLY)
target_include_directories(lockstep_observe PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
