#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "lockstep/compile/nonfinite.hpp"
#include "lockstep/ops/embedding.hpp"
#include "lockstep/ops/faults.hpp"
#include "lockstep/ops/loss.hpp"
#include "lockstep/ops/primitives.hpp"
#include "lockstep/ops/reshape.hpp"
#include "lockstep/runtime/inspection.hpp"
#include "runtime/inference/forward_runner.hpp"
#include "runtime/plan/micro_batches.hpp"

namespace lockstep {
namespace {

// A layer that is written in primitives has many ops of one kind.
std::string op_name(const Launch& launch) {
  if (launch.function.empty()) return launch.kind;
  return launch.function == launch.origin.type ? launch.function : launch.function + " in " + launch.origin.type;
}

/// The ranges of a sequence of tensors, widened by each micro-batch that runs through it.
class Tracer {
 public:
  explicit Tracer(Runtime& runtime)
      : forward_(runtime.forward()), queue_(forward_.device_queue()), backend_(runtime.backend()) {}

  /// Returns false if a tensor is at fault.
  bool run(const Batch& samples) {
    const Model& fitted = forward_.replica().model;
    const PassSize size =
        fitted.sample().is_uneven() ? exact_size(samples.lengths(), fitted) : PassSize{.samples = samples.samples};
    const ModelGraph model = fitted.build(size, Pass::train);
    const PassCompiler compiler(model);
    const std::vector<ValueId>& inputs = compiler.values();
    const CompiledPass pass = compiler.compile(backend_, {.fuse = false});
    const Plan& plan = pass.plan;
    const std::vector<void*> bound = pass.bind(forward_.load(samples, size));

    next_ = 0;
    std::set<size_t> masks;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (has_seen_weights_ && pass.bindings[i].role == Binding::Role::weight) continue;
      const Value& input = model.graph.values()[inputs[i]];
      const Observation seen = observe(input, "", bound[i], 1, input.precision);
      if (seen.nonfinite == 0 || is_constant(model, inputs[i])) continue;
      // The fields are bound first.
      if (i < model.fields.size() && fitted.accepts(i, elements_of<float>(samples.field(i)))) {
        masks.insert(i);
        continue;
      }
      end_at(seen);
      return false;
    }
    has_seen_weights_ = true;
    // Unfused, the plan may need more than was set aside.
    const bool fits = plan.scratch_bytes <= forward_.scratch().bytes_left();
    const std::unique_ptr<Buffer> larger = fits ? nullptr : backend_.allocate(plan.scratch_bytes);
    std::set<LaunchOutput> nonfinite;
    std::map<LaunchOutput, Observation> seen;
    for (size_t index = 0; index < plan.launches.size(); ++index) {
      const Launch& launch = plan.launches[index];
      const KernelArguments arguments = resolve(launch, bound, fits ? forward_.scratch().get() : larger->data());
      launch.kernel.launch(queue_.stream(), arguments);
      for (size_t i = 0; launch.kind != ops::Reorder::name && i < launch.results.size(); ++i) {
        const bool is_loss = std::ranges::any_of(model.loss_terms, [&](ValueId terms) {
          return launch.results[i].name == model.graph.values()[terms].name;
        });
        const size_t stride = is_loss ? sizeof(ops::LossTerm) / sizeof(float) : 1;
        const LaunchOutput output{index, i};
        seen[output] = observe(launch.results[i], op_name(launch), arguments.outputs[i], stride,
                               launch.kernel.output_precision(i));
        if (launch.results[i].type.dtype == DType::f32) ranges_[seen[output].range].source = launch.origin.source;
        if (seen[output].nonfinite > 0) nonfinite.insert(output);
      }
    }
    queue_.finish();
    const std::optional<LaunchOutput> source = source_of_nonfinite(plan, nonfinite, masks);
    if (source) end_at(seen.at(*source));
    return !source;
  }

  std::vector<TensorRange> ranges() && { return std::move(ranges_); }

 private:
  struct Observation {
    size_t range = 0;  ///< An index into `ranges_`.
    int64_t nonfinite = 0;
  };

  bool is_constant(const ModelGraph& model, ValueId input) const {
    const size_t parameter = std::ranges::find(model.parameters, input) - model.parameters.begin();
    return parameter < model.parameters.size() && forward_.replica().model.parameters()[parameter].is_constant();
  }

  void end_at(const Observation& fault) {
    ranges_.resize(fault.range + 1);
    ranges_.back().nonfinite = fault.nonfinite;
  }

  // In pieces, since a table of weights may be as large as the host's free memory.
  template <typename Visit>
  void for_each_value(const TensorType& type, Precision precision, const void* address, const Visit& visit) {
    const auto read = [&](size_t offset, std::span<std::byte> into) {
      queue_.download(into, static_cast<const std::byte*>(address) + offset);
    };
    LazyTensor("", type, precision, [&] { return read; }).in(Precision::fp32).for_each_piece([&](auto piece) {
      for (const float value : elements_of<float>(piece)) visit(value);
    });
  }

  // By name, since a micro-batch of one sample has fewer kernels: it needs no sums over its samples.
  TensorRange& next_range(const std::string& name, const std::string& op) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const auto next = ranges_.begin() + static_cast<ptrdiff_t>(next_);
    auto found =
        std::find_if(next, ranges_.end(), [&](const TensorRange& seen) { return seen.name == name && seen.op == op; });
    if (found == ranges_.end())
      found = ranges_.insert(next, {.name = name, .op = op, .min = infinity, .max = -infinity});
    next_ = found - ranges_.begin() + 1;
    return *found;
  }

  Observation observe(const Value& value, const std::string& op, const void* address, size_t stride = 1,
                      Precision precision = Precision::fp32) {
    if (value.type.dtype != DType::f32) return {};
    forward_.world().advance("tracing a step");
    TensorRange& range = next_range(value.name, op);
    Observation seen{.range = next_ - 1};
    size_t index = 0;
    for_each_value(value.type, precision, address, [&](float element) {
      if (index++ % stride != 0) return;
      ++range.elements;
      if (std::isfinite(element)) {
        range.min = std::min<double>(range.min, element);
        range.max = std::max<double>(range.max, element);
      } else {
        ++seen.nonfinite;
      }
    });
    return seen;
  }

  ForwardRunner& forward_;
  const DeviceQueue& queue_;
  Backend& backend_;
  std::vector<TensorRange> ranges_;
  size_t next_ = 0;
  bool has_seen_weights_ = false;  ///< They may be gigabytes, and are the same for each micro-batch.
};

}  // namespace

std::string TensorRange::blame_op() const {
  // Those only copy, and give a NaN for what is not there.
  if (op == ops::Embedding::name)
    return fmt::format("Its op, {}, found that an id is outside its table.", op_and_source());
  if (op == ops::Gather::name) return fmt::format("Its op, {}, found an index out of range.", op_and_source());
  const std::string line = source.empty() ? name : source;
  if (op.ends_with(ops::index_fault)) return fmt::format("The op at {} found an index out of range.", line);
  if (op.ends_with(ops::division_fault)) return fmt::format("The op at {} divided an integer by 0.", line);
  if (op.ends_with(ops::overflow_fault)) {
    return fmt::format(
        "The op at {} made an integer that needs more than 32 bits. Only +, -, *, bitwise ops, and % by a number below "
        "2^31 can take one.",
        line);
  }
  return fmt::format("Its op, {}, overflowed on finite values.", op_and_source());
}

std::vector<TensorRange> trace(Runtime& runtime, const Batch& shard) {
  Tracer tracer(runtime);
  for (const Shard part : training_parts(runtime.forward().replica().workload, shard.samples, shard.global_samples)) {
    if (!tracer.run(shard.slice(part.first, part.count))) break;
  }
  return std::move(tracer).ranges();
}

}  // namespace lockstep
