#pragma once

// Turns a `CudnnGraph` into cudnn-frontend's nodes. It is a part of cudnn.cpp, and no other file may include it.

#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>

#include "backends/cuda/libraries/cudnn.hpp"

namespace lockstep::cuda {

namespace frontend = cudnn_frontend;

inline std::vector<int64_t> to_vector(const auto& values) { return {values.begin(), values.end()}; }

/// The graph's inputs get the ids from 1 on, and then its outputs.
class CudnnNodes {
 public:
  static constexpr int64_t query_lengths_id = 100;
  static constexpr int64_t key_lengths_id = 101;
  static constexpr int64_t offsets_id = 200;  ///< The ragged tensors' offsets get the ids after it.

  CudnnNodes(frontend::graph::Graph& nodes, const CudnnGraph& graph) : nodes_(nodes), graph_(graph) {}

  void add() {
    nodes_.set_io_data_type(type_of(graph_.inputs.front()))
        .set_intermediate_data_type(frontend::DataType_t::FLOAT)
        .set_compute_data_type(frontend::DataType_t::FLOAT);
    for (const CudnnTensor& input : graph_.inputs) {
      frontend::graph::Tensor_attributes attributes;
      inputs_.push_back(nodes_.tensor(describe(attributes, input)));
    }
    std::vector<Tensor> outputs = add_operation();
    outputs.front() = add_epilogue(outputs.front());
    for (size_t i = 0; i < graph_.outputs.size(); ++i) describe(*outputs.at(i), graph_.outputs[i]).set_output(true);
  }

 private:
  using Tensor = std::shared_ptr<frontend::graph::Tensor_attributes>;

  static frontend::DataType_t type_of(const CudnnTensor& tensor) {
    return tensor.bf16 ? frontend::DataType_t::BFLOAT16 : frontend::DataType_t::FLOAT;
  }

  static frontend::graph::Tensor_attributes& shape_as(frontend::graph::Tensor_attributes& attributes,
                                                      const CudnnTensor& tensor) {
    return attributes.set_dim(to_vector(tensor.dimensions)).set_stride(to_vector(tensor.strides));
  }

  frontend::graph::Tensor_attributes& describe(frontend::graph::Tensor_attributes& attributes,
                                               const CudnnTensor& tensor) {
    shape_as(attributes, tensor).set_data_type(type_of(tensor)).set_uid(++last_id_);
    if (!tensor.ragged) return attributes;
    return attributes.set_ragged_offset(
        integers(tensor.dimensions[0] + 1, frontend::DataType_t::INT64, ++last_offsets_id_));
  }

  Tensor integers(int64_t count, frontend::DataType_t type, int64_t id) {
    return nodes_.tensor(frontend::graph::Tensor_attributes()
                             .set_dim({count, 1, 1, 1})
                             .set_stride({1, 1, 1, 1})
                             .set_data_type(type)
                             .set_uid(id));
  }

  template <typename Attributes>
  Attributes window() const {
    return Attributes()
        .set_convolution_mode(frontend::ConvolutionMode_t::CROSS_CORRELATION)
        .set_padding(to_vector(graph_.padding))
        .set_stride(to_vector(graph_.stride))
        .set_dilation(to_vector(graph_.dilation));
  }

  template <typename Attributes>
  Attributes scores() {
    Attributes attributes;
    attributes.set_attn_scale(graph_.scale).set_causal_mask(graph_.causal);
    if (graph_.window > 0) attributes.set_diagonal_band_left_bound(static_cast<int>(graph_.window));
    if (!graph_.has_lengths) return attributes;
    const int64_t samples = graph_.inputs.front().dimensions[0];
    return attributes.set_padding_mask(true)
        .set_seq_len_q(integers(samples, frontend::DataType_t::INT32, query_lengths_id))
        .set_seq_len_kv(integers(samples, frontend::DataType_t::INT32, key_lengths_id));
  }

  std::vector<Tensor> add_operation() {
    using namespace frontend::graph;
    const auto all = [](const auto& tensors) { return std::vector<Tensor>(tensors.begin(), tensors.end()); };
    const std::vector<Tensor>& in = inputs_;
    Tensor epsilon = std::make_shared<Tensor_attributes>(graph_.epsilon);
    switch (graph_.operation) {
      case CudnnOperation::convolution: return {nodes_.conv_fprop(in[0], in[1], window<Conv_fprop_attributes>())};
      case CudnnOperation::convolution_input_gradient:
        return {nodes_.conv_dgrad(in[0], in[1], window<Conv_dgrad_attributes>())};
      case CudnnOperation::convolution_weight_gradient:
        return {nodes_.conv_wgrad(in[0], in[1], window<Conv_wgrad_attributes>())};
      case CudnnOperation::batch_norm:
        return all(nodes_.batchnorm(in[0], in[1], in[2], Batchnorm_attributes().set_epsilon(epsilon)));
      case CudnnOperation::batch_norm_gradient:
        return all(nodes_.batchnorm_backward(
            in[0], in[1], in[2], Batchnorm_backward_attributes().set_saved_mean_and_inv_variance(in[3], in[4])));
      case CudnnOperation::layer_norm:
        return all(nodes_.layernorm(
            in[0], in[1], in[2],
            Layernorm_attributes().set_forward_phase(frontend::NormFwdPhase_t::TRAINING).set_epsilon(epsilon)));
      case CudnnOperation::attention:
        return all(nodes_.sdpa(in[0], in[1], in[2], scores<SDPA_attributes>().set_generate_stats(true)));
      case CudnnOperation::attention_gradient:
        return all(nodes_.sdpa_backward(in[1], in[2], in[3], in[4], in[0], in[5],
                                        scores<SDPA_backward_attributes>().set_deterministic_algorithm(true)));
    }
    return {};
  }

  static frontend::graph::Pointwise_attributes mode(frontend::PointwiseMode_t mode) {
    return frontend::graph::Pointwise_attributes().set_mode(mode);
  }

  /// A value on its way to output 0. It needs a shape, which a gradient's node cannot infer.
  Tensor unstored(const Tensor& value) const {
    shape_as(*value, graph_.outputs.front());
    return value;
  }

  Tensor add_epilogue(Tensor value) {
    size_t operand = inputs_.size() - std::ranges::count(graph_.epilogue, CudnnEpilogue::add);
    for (const CudnnEpilogue step : graph_.epilogue) {
      value = step == CudnnEpilogue::add
                  ? nodes_.pointwise(unstored(value), inputs_[operand++], mode(frontend::PointwiseMode_t::ADD))
                  : nodes_.pointwise(unstored(value), mode(frontend::PointwiseMode_t::RELU_FWD));
    }
    return value;
  }

  frontend::graph::Graph& nodes_;
  const CudnnGraph& graph_;
  std::vector<Tensor> inputs_;
  int64_t last_id_ = 0;
  int64_t last_offsets_id_ = offsets_id;
};

}  // namespace lockstep::cuda
