#pragma once

#include <functional>

#include "backends/cpu/gemm/pair_product.hpp"

namespace lockstep::cpu {

/// A product of dense matrices, on the threads of the `ComputeScope` that it was made in. Their count changes no bit.
struct Gemm {
  /// A result in bf16 cannot hold a partial sum, so all its terms must fit in one block.
  static constexpr int64_t deepest_bf16_result = 1024;

  size_t workspace_bytes = 0;
  std::function<void(const PairProduct::Operands& operands, void* workspace)> run;
};

/// In fp32, all operands are fp32, but the right factor may lie in bf16 or fp16 if its stored rows are of even length.
/// That changes no bit. In bf16, each factor may come in fp32 or bf16.
Gemm make_gemm(const Product& product, Precision factors, Precision result);

}  // namespace lockstep::cpu
