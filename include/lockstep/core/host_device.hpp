#pragma once

/// Marks a function that CUDA kernels call too, so that its rule is written once.
#ifdef __CUDACC__
#define LOCKSTEP_HOST_DEVICE __host__ __device__
#else
#define LOCKSTEP_HOST_DEVICE
#endif
