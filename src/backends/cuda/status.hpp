#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string_view>
#include <type_traits>

namespace lockstep::cuda {

/// Throws an `Error` that says what could not be done: `check(cudaMalloc(...), "allocate memory")`.
void check(cudaError_t status, std::string_view action);

/// After a status that was dealt with, which the next library to ask for the last error would take for its own.
inline void clear_last_error() { static_cast<void>(cudaGetLastError()); }

template <auto Destroy>
struct Destroyer {
  // A destructor has nobody to tell, and a device that has failed fails the next checked call too.
  void operator()(auto* handle) const { static_cast<void>(Destroy(handle)); }
};

/// Owns a handle of one of NVIDIA's libraries: `Owned<cudaEvent_t, cudaEventDestroy>`.
template <typename Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

}  // namespace lockstep::cuda
