#include "lockstep/backends/cuda/plugin.hpp"

const char* lockstep_cuda_fingerprint() { return LOCKSTEP_FINGERPRINT; }
