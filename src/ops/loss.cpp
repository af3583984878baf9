#include "lockstep/ops/loss.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/ops/tensor.hpp"

namespace lockstep::ops {
namespace {

std::vector<TensorType> loss_outputs(int64_t rows, const TensorType& prediction, bool with_gradient) {
  std::vector<TensorType> outputs{{.shape = {rows, sizeof(LossTerm) / sizeof(float)}}};
  if (with_gradient) outputs.push_back(prediction);
  return outputs;
}

// [batch] and [batch, 1] hold the same values in the same order.
Shape without_unit_axes(const Shape& shape) {
  Shape kept(shape.begin() + 1, shape.end());
  std::erase(kept, 1);
  return kept;
}

std::vector<TensorType> elementwise_loss_outputs(std::span<const TensorType> inputs, bool with_gradient) {
  expect(inputs[1].dtype == DType::f32, "elementwise targets are floats");
  check_fits_targets(inputs[0].shape, inputs[1].shape);
  return loss_outputs(inputs[0].shape.at(0), inputs[0], with_gradient);
}

}  // namespace

void check_fits_targets(const Shape& output, const Shape& targets) {
  if (without_unit_axes(output) == without_unit_axes(targets)) return;
  refuse("needs an output of the targets' shape {}, but the model gives {}\n  Change the last layer's size.",
         to_batch_string(targets), to_batch_string(output));
}

std::vector<TensorType> CrossEntropy::infer(std::span<const TensorType> inputs) const {
  Shape logits = inputs[0].shape;
  const Shape& labels = inputs[1].shape;
  expect(inputs[1].dtype == DType::i32, "class labels are 32-bit integers");
  if (options.channels_are_classes) {
    expect(logits.size() == 4, "only images have channels");
    std::rotate(logits.begin() + 1, logits.begin() + 2, logits.end());
  }
  expect(Shape(logits.begin(), logits.end() - 1) == labels, "each label has a row of scores");
  expect(options.class_weights.empty() || std::ssize(options.class_weights) == logits.back(),
         "each class has a weight");
  return loss_outputs(inputs[1].elements(), inputs[0], with_gradient);
}

InputGradients CrossEntropy::gradient(Graph& graph, const GradientRequest& request) const {
  const std::vector<Tensor> inputs = tensors_of(graph, request.inputs);
  const Tensor of_sum = with_gradient ? Tensor(graph, request.outputs[1])
                                      : call_all(std::make_shared<const CrossEntropy>(options, true), inputs)[1];
  const Tensor by_label = reshape(slice({graph, request.output_gradient()}, 1, 0, 1), inputs[1].shape());
  return {(of_sum * unsqueeze(by_label, options.channels_are_classes ? 1 : -1)).id(), std::nullopt};
}

std::vector<TensorType> SquaredError::infer(std::span<const TensorType> inputs) const {
  return elementwise_loss_outputs(inputs, with_gradient);
}

std::vector<TensorType> BceWithLogits::infer(std::span<const TensorType> inputs) const {
  return elementwise_loss_outputs(inputs, with_gradient);
}

std::vector<TensorType> NegativeSampling::infer(std::span<const TensorType> inputs) const {
  const Shape& scores = inputs[0].shape;
  if (scores.size() != 2 || scores[1] < 2) {
    refuse(
        "needs the scores of a true node and its negatives, but the model gives {}\n"
        "  Use \"model\": {{\"type\": \"node_embedding\"}} on data of the format \"edges\".",
        to_batch_string(scores));
  }
  return loss_outputs(scores[0], inputs[0], with_gradient);
}

}  // namespace lockstep::ops
