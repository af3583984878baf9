#include "backends/cpu/gemm/amx.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "backends/cpu/onednn/onednn.hpp"
#include "lockstep/core/error.hpp"

namespace lockstep::cpu {

#ifdef __x86_64__
namespace {

// GCC's intrinsics do not say which memory they touch, so it may drop the stores that they depend on.

constexpr int64_t side = 16;
constexpr int64_t panel_row_bytes = panel_width * sizeof(float);

struct alignas(64) Palette {
  uint8_t number = 1;
  std::array<uint8_t, 15> reserved{};
  std::array<uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
  std::array<uint8_t, 16> rows{side, side, side, side, side, side, side, side};
};

template <int Register>
void load(const float* from, int64_t row_bytes) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(row_bytes), "i"(Register) : "memory");
}

template <int Register>
void store(float* to) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(panel_row_bytes), "i"(Register) : "memory");
}

template <int Sums, int Left, int Right>
void add_products() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
}

// Without it, the first use raises SIGILL. Older headers lack the names ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA.
bool ask_for_permission() { return syscall(SYS_arch_prctl, 0x1023, 18) == 0; }

}  // namespace

bool has_amx() {
  static const bool usable = onednn_has_amx() && ask_for_permission();
  return usable;
}

MatrixUnit::MatrixUnit() {
  static constexpr Palette palette;
  asm volatile("ldtilecfg %0" : : "m"(palette));
}

// A unit in use makes each switch of threads save 8 KiB.
MatrixUnit::~MatrixUnit() { asm volatile("tilerelease"); }

// Registers 0 to 3 hold the sums' quarters, 4 and 5 the strip's halves, and 6 and 7 the panel's.
void MatrixUnit::multiply(Rows<const float> strip, const float* panel, int64_t pairs, float* sums) const {
  const int64_t strip_row_bytes = strip.step * sizeof(float);
  asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
  for (int64_t pair = 0; pair < pairs; pair += amx_pairs, panel += amx_pairs * panel_width) {
    load<4>(strip[0] + pair, strip_row_bytes);
    load<6>(panel, panel_row_bytes);
    add_products<0, 4, 6>();
    load<7>(panel + side, panel_row_bytes);
    add_products<1, 4, 7>();
    load<5>(strip[side] + pair, strip_row_bytes);
    add_products<2, 5, 6>();
    add_products<3, 5, 7>();
  }
  store<0>(sums);
  store<1>(sums + side);
  store<2>(sums + (side * panel_width));
  store<3>(sums + (side * panel_width) + side);
}
#else
bool has_amx() { return false; }

MatrixUnit::MatrixUnit() { expect(false, "only x86 has AMX"); }
MatrixUnit::~MatrixUnit() = default;
void MatrixUnit::multiply(Rows<const float>, const float*, int64_t, float*) const {}
#endif

}  // namespace lockstep::cpu
