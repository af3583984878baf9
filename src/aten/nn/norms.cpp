#include "lockstep/ops/norms.hpp"

#include <algorithm>
#include <limits>
#include <memory>

#include "aten/table.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/ops/batch_norm.hpp"
#include "lockstep/ops/layer_norm.hpp"

namespace lockstep::aten {
namespace {

Tensor read_floats(Call& c, int least_dims) {
  const Tensor x = c.tensor("input");
  if (x.dtype() != DType::f32 || x.dim() < least_dims) {
    refuse("needs floats of at least {} dims, but gets {}", least_dims, to_string(x.type()));
  }
  return x;
}

/// The argument as a vector of `width`, or one of `fallback` if there is none.
Tensor read_vector(Call& c, std::string_view name, int64_t width, std::optional<double> fallback = std::nullopt) {
  if (fallback && !c.has(name)) return ops::full(c.graph(), {width}, *fallback);
  return reshape(cast(c.tensor(name), DType::f32), {width});
}

/// x, then the weight and the bias as far as the call has them.
std::vector<Tensor> with_affine(Call& c, Tensor x, int64_t width) {
  std::vector<Tensor> inputs{x};
  if (c.has("weight") || c.has("bias")) inputs.push_back(read_vector(c, "weight", width, 1));
  if (c.has("bias")) inputs.push_back(read_vector(c, "bias", width));
  return inputs;
}

/// The input, with the axes of `normalized_shape` merged into its last.
Tensor read_normalized_rows(Call& c) {
  const Shape axes = c.integers("normalized_shape");
  const Tensor x = read_floats(c, std::max(static_cast<int>(axes.size()), 1));
  Shape shape = x.shape();
  if (!std::equal(axes.rbegin(), axes.rend(), shape.rbegin())) {
    refuse("has the normalized_shape {}, but gets {}", to_string(axes), to_string(shape));
  }
  shape.resize(shape.size() - axes.size());
  if (shape.empty()) shape.push_back(1);
  shape.push_back(element_count(axes));
  return reshape(x, shape);
}

/// What batch norm and instance norm share: they use the input's statistics in training, and running ones otherwise.
class RunningNorm {
 public:
  RunningNorm(Call& c, std::string_view mode_flag)
      : c_(c),
        input_(read_floats(c, 2)),
        channels_(input_.size(1)),
        eps_(c.number("eps")),
        momentum_(c.number("momentum")),
        has_statistics_(c.has("running_mean") || c.has("running_var")),
        // Without running statistics, `eval()` leaves the flag set.
        uses_input_(has_statistics_ ? c.training(mode_flag) : c.flag(mode_flag)) {
    c.ignore("cudnn_enabled");
    if (!has_statistics_ || !uses_input_) return;
    const std::optional<size_t> mean = c.input_index("running_mean");
    const std::optional<size_t> variance = c.input_index("running_var");
    if (!mean || !variance) {
      refuse(
          "updates running statistics that are not whole buffers\n  Register each as a buffer, and pass it as it is.");
    }
    running_mean_ = *mean;
    running_var_ = *variance;
    uses_input_ = !c.front_end().is_frozen(running_mean_);
  }

  Tensor batch_norm() {
    if (!uses_input_) return by_running_statistics();
    const std::vector<Tensor> outputs = call_all(std::make_shared<const ops::BatchNorm>(eps_), kernel_inputs());
    if (has_statistics_) {
      report(outputs[ops::BatchNorm::mean_term], outputs[ops::BatchNorm::variance_term],
             outputs[ops::BatchNorm::samples]);
    }
    return reshape(outputs[ops::BatchNorm::y], input_.shape());
  }

  Tensor instance_norm() {
    if (!uses_input_) return by_running_statistics();
    if (has_statistics_) {
      const Tensor values = reshape(detach(input_), {input_.size(0), channels_, -1});
      const Tensor means = mean(values, {2}, true);
      const Tensor deviations = values - means;
      const Tensor variances = sum(deviations * deviations, {0, 2}) / (values.size(2) - 1);
      const Tensor samples = ops::full(c_.graph(), {1}, static_cast<double>(input_.size(0)));
      report(sum(means, {0, 2}), variances, samples);
    }
    return call(ops::GroupNorm(channels_, eps_), with_affine(c_, input_, channels_));
  }

 private:
  std::vector<Tensor> kernel_inputs() {
    return {input_.dim() > 4 ? reshape(input_, {input_.size(0), channels_, input_.size(2), -1}) : input_,
            read_vector(c_, "weight", channels_, 1), read_vector(c_, "bias", channels_, 0)};
  }

  Tensor by_running_statistics() {
    std::vector<Tensor> inputs = kernel_inputs();
    for (const char* name : {"running_mean", "running_var"}) inputs.push_back(read_vector(c_, name, channels_));
    return reshape(call(ops::BatchNormInference(eps_), inputs), input_.shape());
  }

  void report(Tensor mean_term, Tensor variance_term, Tensor samples) {
    c_.update_statistics({.running_mean = running_mean_,
                          .running_var = running_var_,
                          .momentum = momentum_,
                          .mean_term = mean_term,
                          .variance_term = variance_term,
                          .samples = samples});
  }

  Call& c_;
  Tensor input_;
  int64_t channels_;
  double eps_;
  double momentum_;
  bool has_statistics_;
  bool uses_input_;
  size_t running_mean_ = 0;
  size_t running_var_ = 0;
};

Results group_norm_row(Call& c) {
  const Tensor x = read_floats(c, 2);
  const int64_t groups = c.integer("num_groups");
  if (groups < 1 || x.size(1) % groups != 0) {
    refuse("has {} groups, which do not divide the channels of {}", groups, to_string(x.shape()));
  }
  c.ignore("cudnn_enabled");
  return call(ops::GroupNorm(groups, c.number("eps", 1e-5)), with_affine(c, x, x.size(1)));
}

Results layer_norm_row(Call& c) {
  const Tensor rows = read_normalized_rows(c);
  c.ignore("cudnn_enable");
  return reshape(call(ops::LayerNorm(c.number("eps", 1e-5)), with_affine(c, rows, rows.size(-1))), c.result_shape());
}

Results rms_norm_row(Call& c) {
  const Tensor rows = read_normalized_rows(c);
  const ops::RmsNorm norm(c.number("eps", std::numeric_limits<float>::epsilon()));
  return reshape(call(norm, with_affine(c, rows, rows.size(-1))), c.result_shape());
}

}  // namespace

Family norm_rows() {
  return {"Norms",
          {
              {"batch_norm", [](Call& c) -> Results { return RunningNorm(c, "training").batch_norm(); }},
              {"instance_norm", [](Call& c) -> Results { return RunningNorm(c, "use_input_stats").instance_norm(); }},
              {"group_norm", group_norm_row},
              {"layer_norm", layer_norm_row},
              {"rms_norm", rms_norm_row},
          }};
}

}  // namespace lockstep::aten
