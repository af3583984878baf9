#pragma once

#include <memory>
#include <vector>

#include "lockstep/data/sample_source.hpp"

namespace lockstep {

struct LabelledSample {
  int32_t label = 0;
  int64_t sample_id = 0;
};

struct TargetSummary {
  /// The loss of the best answer that ignores the input. For classes, the entropy of their frequencies; for values,
  /// each target element's variance, averaged. Values that are wild or not finite are left out.
  double guess_loss = 0;
  /// The smallest and the largest class label, each with the first sample that has it.
  LabelledSample lowest;
  LabelledSample highest;
};

/// Some of a source's samples. The default is all of them.
struct Selection {
  std::vector<int64_t> ids;  ///< Ascending.
  bool all_but_these = true;
};

/// The samples that a run trains or evaluates on. An *index* counts them from 0 to `size()`. An *id* is a sample's
/// place in its file, which is what users are told. The two differ only after a holdout.
/// Copies are cheap and share the samples. Any thread may call any method.
class Dataset {
 public:
  explicit Dataset(std::shared_ptr<const SampleSource> source, Selection selection = {});

  int64_t size() const { return size_; }
  const SampleSpec& spec() const { return source_->info().spec; }
  /// One more than the largest label; 0 when the targets are values.
  int64_t classes() const;
  const TargetSummary& targets() const { return targets_; }
  /// Of the content and the selection, not of any path.
  uint64_t fingerprint() const { return fingerprint_; }
  const SampleSource& source() const { return *source_; }

  int64_t sample_id(int64_t index) const;
  /// The spans have the sizes that `spec()` gives.
  void read(int64_t id, std::span<float> input, std::span<std::byte> target) const;

  /// Refuses a label that a model with this many classes cannot predict. Kernels index by label, so this must be
  /// called before any batch reaches one. Targets that are values always pass.
  void check_labels(int64_t model_classes) const;

 private:
  std::shared_ptr<const SampleSource> source_;
  std::shared_ptr<const Selection> selection_;
  int64_t size_;
  uint64_t fingerprint_;
  TargetSummary targets_;
};

}  // namespace lockstep
