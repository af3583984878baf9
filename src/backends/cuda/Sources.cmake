# The back end's sources, apart from cudnn.cpp. The tests compile the same files for the host.
set(LOCKSTEP_CUDA_SOURCES
    backend.cpp conv2d.cpp cublas.cpp gpu.cpp kernels.cpp linear.cpp memory.cpp nccl.cpp nccl_communicator.cpp
    plugin.cpp status.cpp stream.cpp
    bf16.cu bias.cu decide.cu dropout.cu fixed_point.cu loss.cu pointwise.cu pool2d.cu reshape.cu statistics.cu
    update.cu)
list(TRANSFORM LOCKSTEP_CUDA_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
