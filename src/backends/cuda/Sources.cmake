# The back end's sources, apart from cudnn.cpp. The tests compile the same files for the host.
set(LOCKSTEP_CUDA_SOURCES
    attention/fused.cpp backend.cpp conv2d.cpp cublas.cpp cudnn_plans.cpp gpu.cpp kernels.cpp linear.cpp memory.cpp
    nccl.cpp nccl_communicator.cpp plugin.cpp pointwise.cpp status.cpp stream.cpp
    attention/backward.cu attention/forward.cu batch_norm.cu batch_norm_gradient.cu bf16.cu bias.cu concat.cu
    cross_entropy.cu decide.cu dropout.cu edges.cu embedding.cu epilogue.cu fixed_point.cu layer_norm.cu
    layer_norm_gradient.cu loss.cu normalize.cu pool2d.cu reshape.cu sort.cu statistics.cu update.cu)
list(TRANSFORM LOCKSTEP_CUDA_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
