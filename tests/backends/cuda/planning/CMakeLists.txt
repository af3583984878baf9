# What cuDNN wants to find in a driver, but does not call while it plans.
set(refused_calls
    cuCtxGetLimit cuCtxPopCurrent cuCtxPushCurrent cuDeviceGet cuDeviceGetAttribute cuDeviceGetCount
    cuDevicePrimaryCtxRelease cuDevicePrimaryCtxReset cuDevicePrimaryCtxRetain cuInit cuLaunchCooperativeKernel
    cuLaunchKernel cuLaunchKernelEx cuLibraryLoadFromFile cuLinkAddData cuLinkAddData_v2 cuLinkAddFile_v2 cuLinkComplete
    cuLinkCreate cuLinkCreate_v2 cuLinkDestroy cuMemcpyDtoH_v2 cuModuleGetGlobal_v2 cuModuleLoadDataEx
    cuModuleLoadFatBinary cuStreamGetCtx cuStreamSynchronize cuTensorMapEncodeTiled)
list(TRANSFORM refused_calls REPLACE ".+" "LINKER:--defsym=\\0=refuse_call")
add_library(planning_driver SHARED driver.cpp)
target_include_directories(planning_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_options(planning_driver PRIVATE ${refused_calls})
set_target_properties(planning_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

add_library(planning STATIC h100.cpp shipped.cpp)
target_include_directories(planning PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(planning PUBLIC lockstep_cuda_objects lockstep_setup ${CMAKE_DL_LIBS})
add_dependencies(planning planning_driver)
target_compile_definitions(planning PUBLIC LOCKSTEP_CONFIGS="${PROJECT_SOURCE_DIR}/configs"
                                    PRIVATE H100_PROPERTIES="${CMAKE_CURRENT_SOURCE_DIR}/h100.json"
                                            PLANNING_DRIVER="$<TARGET_FILE:planning_driver>")

lockstep_test(cuda_planning SOURCES configs_test.cpp imported_test.cpp language_models_test.cpp planning_test.cpp
              LINKS planning lockstep_op_test)

add_executable(step_on_paper step_on_paper.cpp)
target_link_libraries(step_on_paper PRIVATE planning)
set_target_properties(step_on_paper PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# An empty file comes first on the library path. NVRTC loads it only when cuDNN plans, which then fails without a word.
find_package(CUDAToolkit REQUIRED)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/broken)
file(WRITE ${folder}/libnvrtc-builtins.so.${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR} "")
set(name "cuda_planning: an NVRTC that cannot compile is an error, not a slow path")
add_test(NAME ${name} COMMAND step_on_paper gpt2_124m.json)
set_tests_properties(${name} PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${folder}
                                        PASS_REGULAR_EXPRESSION "error: cuDNN cannot .*NVRTC fails")
