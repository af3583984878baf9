#pragma once

// What oneDNN's kernels share, and the one place that knows how its versions 2 and 3 differ.

#include <oneapi/dnnl/dnnl.hpp>
#include <string>
#include <vector>

#include "lockstep/device/kernel.hpp"

namespace lockstep::cpu {

/// "oneDNN 2.6.3, AVX-512"
std::string describe_onednn();

/// Whether oneDNN may use Intel's matrix units.
bool onednn_has_amx();

using Tag = dnnl::memory::format_tag;

inline dnnl::memory::desc floats(const Shape& shape, Tag tag) { return {shape, dnnl::memory::data_type::f32, tag}; }

/// Full precision whatever the environment says, and scratch memory from the caller.
dnnl::primitive_attr strict_attributes();

/// It holds no state, but must outlive all that is made with it.
const dnnl::engine& cpu_engine();

/// Picks an implementation of a forward primitive.
template <typename Primitive, typename... Arguments>
typename Primitive::primitive_desc choose(const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
  return {cpu_engine(), arguments..., strict_attributes()};
#else
  return {typename Primitive::desc(arguments...), strict_attributes(), cpu_engine()};
#endif
}

template <typename Primitive, typename Forward, typename... Arguments>
typename Primitive::primitive_desc choose_backward(const Forward& forward, const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
  return {cpu_engine(), arguments..., forward, strict_attributes()};
#else
  return {typename Primitive::desc(arguments...), strict_attributes(), cpu_engine(), forward};
#endif
}

/// One of a kernel's tensors, as a primitive's argument.
struct Operand {
  int role;  ///< `DNNL_ARG_SRC` and the like.
  dnnl::memory::desc layout;
};

/// A kernel that runs the primitive. An operand that it wants in another layout is reordered through the workspace.
/// `inputs` are in the kernel's order.
Kernel primitive_kernel(const dnnl::primitive_desc_base& primitive, const std::vector<Operand>& inputs,
                        const Operand& output);

dnnl::reorder::primitive_desc choose_reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to);

}  // namespace lockstep::cpu
