#include "backends/cpu/threads.hpp"

#include <omp.h>

#include <algorithm>

#include "lockstep/core/tensor_type.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace lockstep::cpu {
namespace {

#if defined(__x86_64__)
constexpr uint64_t flush_denormals = 0x8040;  // MXCSR's "flush to zero" and "denormals are zeros".
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t flush_denormals = 0x1000000;  // FPCR's "flush to zero".
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "The CPU back end needs an x86-64 or AArch64 processor."
#endif

}  // namespace

ComputeScope::ComputeScope(int threads) : outer_threads_(omp_get_max_threads()), outer_float_mode_(float_mode()) {
  // With OMP_DYNAMIC, a team's size, and so the order of oneDNN's sums, would follow the machine's load.
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
  set_float_mode(outer_float_mode_ | flush_denormals);
}

ComputeScope::~ComputeScope() {
  set_float_mode(outer_float_mode_);
  omp_set_num_threads(outer_threads_);
}

void flush_denormals_on_workers(int threads) {
  const ComputeScope scope(threads);
#pragma omp parallel
  set_float_mode(float_mode() | flush_denormals);
}

int thread_count() { return omp_get_max_threads(); }

void run_chunks(int64_t count, int64_t chunk, const std::function<void(int64_t, int64_t)>& body) {
  const int64_t chunks = divide_up(count, chunk);
  const auto run = [&](int64_t index) { body(index * chunk, std::min((index + 1) * chunk, count)); };
  // Even a team of one is allocated.
  if (chunks == 1 || thread_count() == 1) {
    for (int64_t index = 0; index < chunks; ++index) run(index);
    return;
  }
#pragma omp parallel for schedule(static)
  for (int64_t index = 0; index < chunks; ++index) run(index);
}

}  // namespace lockstep::cpu
