# The back end's sources, apart from cudnn.cpp. The tests compile the same files for the host.
lockstep_sources(LOCKSTEP_CUDA_SOURCES ${CMAKE_CURRENT_LIST_DIR})
list(FILTER LOCKSTEP_CUDA_SOURCES EXCLUDE REGEX "/cuda/(loader/[^/]*|fingerprint.cpp|libraries/cudnn.cpp)$")
