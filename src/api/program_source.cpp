#include "api/program_source.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/core/hash.hpp"

namespace lockstep {
namespace {

class ProgramSource final : public SampleSource {
 public:
  ProgramSource(std::shared_ptr<const api::Dataset> samples, const std::string& name, const SourceRequest& request)
      : samples_(std::move(samples)),
        info_{.samples = samples_->size(),
              .spec = input_and_target({.shape = samples_->input_shape()}, {.shape = {samples_->target_size()}}),
              .inputs_name = name,
              .targets_name = name} {
    const Shape& shape = info_.spec.input().shape;
    if (info_.samples < 1) refuse("{} has no samples", name);
    if (shape.empty() || std::ranges::min(shape) < 1) refuse("{} has the input shape {}", name, to_string(shape));
    if (!request.id_inputs.empty() || request.targets.negatives) {
      refuse("{} holds numbers, but the model takes ids\n  Save them as npy, tokens or edges.", name);
    }
    const bool has_classes = request.targets.wants_classes();
    if (samples_->target_size() < 1 || (has_classes && samples_->target_size() > 1)) {
      refuse("{} has {} target values a sample, but the loss takes {}", name, samples_->target_size(),
             has_classes ? "one class" : "one or more");
    }
    if (has_classes) info_.spec.fields.back().type = {.dtype = DType::i32};
    info_.fingerprint = fingerprint(request.edition());
  }

  const SourceInfo& info() const override { return info_; }

  void read(int64_t id, SampleKey key, SampleBuffers fields) const override {
    if (!fields[0].empty()) naming_sample(id, [&] { samples_->read_input(id, key, elements_of<float>(fields[0])); });
    if (!fields[1].empty()) fill_target(id, fields[1]);
  }

 private:
  void fill_target(int64_t id, std::span<std::byte> target) const {
    if (info_.spec.target().dtype == DType::f32) {
      naming_sample(id, [&] { samples_->read_target(id, elements_of<float>(target)); });
      return;
    }
    float label = -1;
    naming_sample(id, [&] { samples_->read_target(id, std::span(&label, 1)); });
    const bool is_class = label >= 0 && label <= 0x1p24F && label == std::floor(label);
    if (!is_class)
      refuse("sample {} of {} has the label {}, which is no class's number", id, info_.targets_name, label);
    elements_of<int32_t>(target).front() = static_cast<int32_t>(label);
  }

  template <typename Read>
  void naming_sample(int64_t id, const Read& call) const {
    try {
      call();
    } catch (const std::exception& error) {
      refuse("sample {} of {} cannot be read: {}", id, info_.inputs_name, error.what());
    }
  }

  // Of 64 MiB of samples, spread over the data: reading more could take an epoch, and no file's time vouches for them.
  uint64_t fingerprint(int edition) const {
    constexpr int64_t least_read = 256;
    const auto in_budget = static_cast<int64_t>((size_t{64} << 20U) / info_.spec.bytes());
    const int64_t most_read = edition > 1 ? std::max(least_read, in_budget) : least_read;
    SampleArrays sample(info_.spec, 1);
    auto hash = static_cast<uint64_t>(info_.samples);
    for (int64_t id = 0; id < info_.samples; id += divide_up(info_.samples, most_read)) {
      const SampleBuffers fields = sample.sample(0);
      read(id, std::nullopt, fields);
      for (const std::span<std::byte> field : fields) hash = hash_bytes(field, hash);
    }
    return hash;
  }

  std::shared_ptr<const api::Dataset> samples_;
  SourceInfo info_;
};

}  // namespace

SourceOpener open_from_program(std::shared_ptr<const api::Dataset> samples, const std::string& name) {
  return [samples = std::move(samples), name](const SourceRequest& request) {
    return OpenedSource{.source = std::make_shared<ProgramSource>(samples, name, request)};
  };
}

}  // namespace lockstep
