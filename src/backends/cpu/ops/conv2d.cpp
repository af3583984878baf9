#include "lockstep/ops/conv2d.hpp"

#include "backends/cpu/direct/direct.hpp"
#include "backends/cpu/direct/paired.hpp"
#include "backends/cpu/gemm/amx.hpp"
#include "backends/cpu/onednn/onednn_convolution.hpp"
#include "backends/cpu/ops/epilogue.hpp"
#include "backends/cpu/winograd/winograd.hpp"
#include "lockstep/backends/cpu/backend.hpp"
#include "lockstep/device/kernel.hpp"
#include "lockstep/device/widened_inputs.hpp"

namespace lockstep::cpu {
namespace {

using enum Layout;
using enum Precision;

ConvolutionShape shape_of(const KernelRequest& request) {
  if (request.op->kind() == ops::Conv2d::name) {
    return {request.op_as<ops::Conv2d>().convolution, request.inputs[0].shape, request.outputs[0].shape};
  }
  if (request.op->kind() == ops::Conv2dInputGradient::name) {
    return {request.op_as<ops::Conv2dInputGradient>().convolution, request.outputs[0].shape, request.inputs[0].shape};
  }
  return {request.op_as<ops::Conv2dWeightGradient>().convolution, request.inputs[1].shape, request.inputs[0].shape};
}

enum class Method { winograd, direct, paired, onednn };

bool in_native_bf16(const KernelRequest& request) { return request.precision == bf16 && has_native_bf16(); }

Method method_for(const KernelRequest& request) {
  const ConvolutionShape shape = shape_of(request);
  if (shape.convolution.groups > 1) return Method::onednn;
  // Windows are copied for a product of pairs. That pays once they are long, and without matrix units, only if there
  // are enough channels to share each copy.
  const bool with_amx = request.precision == bf16 && has_amx();
  const bool pays = with_amx ? shape.x[1] * shape.taps() >= 64 : std::min(shape.x[1], shape.y[1]) >= 32;
  const bool suits_pairs = request.precision == bf16 && pays && uses_every_tap(shape);
  // Matrix units multiply so fast that saving products cannot pay for the transforms.
  if (winograd_scheme(shape, request.precision) && !(suits_pairs && with_amx)) return Method::winograd;
  return suits_pairs ? Method::paired : Method::direct;
}

// One of the three ops.
struct Direction {
  std::array<Kernel (*)(const ConvolutionRequest&), 4> by_method;
  bool gives_image;  ///< It then reads an image and the weight, and otherwise two images.
};

Kernel prepare(const KernelRequest& given, const Direction& direction) {
  const Method method = method_for(given);
  const bool widens = method == Method::onednn && !in_native_bf16(given);
  const Precision images = widens ? fp32 : given.precision;
  // These round a weight as they transform or reorder it.
  const bool rounds_weight = method == Method::winograd || method == Method::onednn;
  const Precision second = direction.gives_image && rounds_weight ? fp32 : images;

  ConvolutionRequest request{given, shape_of(given)};
  request.input_precisions[0] = images;
  request.input_precisions[1] = second;
  Kernel kernel = direction.by_method[static_cast<size_t>(method)](request);
  kernel.input_layouts = {channels_last, direction.gives_image && method != Method::paired ? row_major : channels_last};
  kernel.input_precisions = {images, second};
  if (direction.gives_image) kernel = Epilogue(request, images).declared_in(std::move(kernel), channels_last);
  return with_widened_inputs(std::move(kernel), given, widens ? 2 : 0);
}

}  // namespace

bool convolution_takes_epilogue(const KernelRequest& request) {
  return method_for(request) != Method::onednn && Epilogue::is_possible(request);
}

Kernel prepare_conv2d(const KernelRequest& request) {
  return prepare(
      request, {.by_method = {winograd_forward, direct_forward, paired_forward, onednn_forward}, .gives_image = true});
}

Kernel prepare_conv2d_input_gradient(const KernelRequest& request) {
  return prepare(request, {.by_method = {winograd_input_gradient, direct_input_gradient, paired_input_gradient,
                                         onednn_input_gradient},
                           .gives_image = true});
}

Kernel prepare_conv2d_weight_gradient(const KernelRequest& request) {
  return prepare(request, {.by_method = {winograd_weight_gradient, direct_weight_gradient, paired_weight_gradient,
                                         onednn_weight_gradient},
                           .gives_image = false});
}

}  // namespace lockstep::cpu
