// Shapes that no preset has, but the usual models of torchvision, timm and transformers do.

#include <functional>

#include "backends/cuda/planning/h100.hpp"
#include "lockstep/compile/compile.hpp"
#include "lockstep/ops/functional.hpp"
#include "lockstep/ops/nn/convolution.hpp"
#include "support/catch.hpp"

namespace lockstep::cuda {
namespace {

using TensorFunction = std::function<ops::Tensor(const std::vector<ops::Tensor>&)>;

Plan plan_with_gradients(const TensorFunction& function, const std::vector<Shape>& shapes, Backend& backend) {
  Graph graph;
  std::vector<ValueId> bound;
  bound.reserve(shapes.size());
  for (const Shape& shape : shapes) bound.push_back(graph.add_input("", {.shape = shape}));
  const std::vector<ops::Tensor> inputs = ops::tensors_of(graph, bound);
  const ops::Tensor y = function(inputs);
  for (const ops::Tensor gradient : ops::grad({y}, inputs, {y})) bound.push_back(gradient.id());
  return compile(graph, bound, backend);
}

struct ImportedConvolution {
  const char* model;
  Shape sample;
  Shape weight;
  ops::Sliding axis;  ///< Its size is the weight's.
  int64_t groups = 1;
  bool transposed = false;

  ops::Tensor operator()(const std::vector<ops::Tensor>& x) const {
    std::vector axes(sample.size() - 1, axis);
    for (size_t i = 0; i < axes.size(); ++i) axes[i].size = weight[i + 2];
    return transposed ? transposed_convolution(x[0], x[1], std::nullopt, axes, groups, Shape(axes.size()))
                      : convolution(x[0], x[1], std::nullopt, axes, groups);
  }
};

}  // namespace

TEST_CASE("cuDNN has an H100 plan for the depthwise, dilated, transposed and 1-D convolutions of imported models") {
  const std::vector<ImportedConvolution> convolutions{
      {"MobileNet", {16, 112, 112}, {16, 1, 3, 3}, {.stride = 2, .padding = 1}, 16},
      {"EfficientNet", {144, 56, 56}, {144, 1, 5, 5}, {.stride = 2, .padding = 2}, 144},
      {"squeeze-and-excitation", {96, 1, 1}, {4, 96, 1, 1}, {}},
      {"ConvNeXt", {768, 2, 2}, {768, 1, 7, 7}, {.padding = 3}, 768},
      {"ResNeXt", {128, 56, 56}, {128, 4, 3, 3}, {.padding = 1}, 32},
      {"EEGNet", {8, 22, 250}, {16, 1, 22, 1}, {}, 8},
      {"ViT", {3, 224, 224}, {768, 3, 16, 16}, {.stride = 16}},
      {"DeepLab", {256, 33, 33}, {256, 256, 3, 3}, {.padding = 36, .dilation = 36}},
      {"Whisper", {80, 3000}, {384, 80, 3}, {.padding = 1}},
      {"wav2vec 2.0's first", {1, 16000}, {512, 1, 10}, {.stride = 5}},
      {"wav2vec 2.0's positions", {768, 49}, {768, 48, 128}, {.padding = 64}, 16},
      {"U-Net", {128, 32, 32}, {128, 64, 2, 2}, {.stride = 2}, 1, true},
      {"DCGAN's first", {100, 1, 1}, {100, 512, 4, 4}, {}, 1, true},
      {"DCGAN's last", {64, 32, 32}, {64, 3, 4, 4}, {.stride = 2, .padding = 1}, 1, true},
      {"HiFi-GAN", {512, 32}, {512, 256, 16}, {.stride = 8, .padding = 4}, 1, true},
  };
  const BackendOptions options = GENERATE(BackendOptions{}, BackendOptions{.tf32 = true}, BackendOptions{.bf16 = true});
  PlanningBackend backend(options);
  for (const ImportedConvolution& layer : convolutions) {
    for (const int64_t batch : {1, 32}) {
      CAPTURE(layer.model, batch, options.tf32, options.bf16);
      CHECK_NOTHROW(plan_with_gradients(layer, {batched(batch, layer.sample), layer.weight}, backend));
    }
  }
}

TEST_CASE("in bf16, cuDNN takes ViT's attention, and our own kernels say why they take other heads") {
  const auto [shape, by_cudnn] =
      GENERATE(std::pair{Shape{8, 12, 197, 64}, true}, std::pair{Shape{8, 12, 49, 26}, false},
               std::pair{Shape{8, 1, 256, 512}, false});
  CAPTURE(shape);
  PlanningBackend backend({.bf16 = true});
  const auto attend = [](const std::vector<ops::Tensor>& x) {
    return scaled_dot_product_attention(x[0], x[1], x[2], {});
  };
  int attentions = 0;
  for (const Launch& launch : plan_with_gradients(attend, {shape, shape, shape}, backend).launches) {
    if (!launch.kind.starts_with("attention")) continue;
    ++attentions;
    CHECK(launch.kernel.slow_path.empty() == by_cudnn);
  }
  CHECK(attentions == 2);
}

}  // namespace lockstep::cuda
