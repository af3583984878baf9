#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "lockstep/data/dealer.hpp"
#include "lockstep/data/sample_source.hpp"
#include "lockstep/data/targets.hpp"

namespace lockstep {

/// How many ids a model can look up in each i32 input, and how many classes it can predict.
struct IdLimits {
  std::map<std::string, int64_t> inputs;  ///< By name.
  std::optional<int64_t> targets;
  /// For an input whose parts go to different tables: each element's limit, or 0 for none.
  std::map<std::string, std::vector<int64_t>> elements;
};

/// The samples that a run trains or evaluates on. An *index* counts them from 0 to `size()`. An *id* is a sample's
/// place in its file, which is what users are told. The two differ only after a holdout.
/// Copies are cheap and share the samples. Any thread may call any method.
class Dataset {
 public:
  /// All of the source's samples but the `left_out` ids, which ascend.
  explicit Dataset(std::shared_ptr<const SampleSource> source, TargetRequest targets = {},
                   std::vector<int64_t> left_out = {});

  /// The samples that this one leaves out.
  Dataset the_others() const;
  /// The same, but for the samples with these ids.
  Dataset without(std::span<const int64_t> ids) const;

  int64_t size() const { return size_; }
  const SampleSpec& spec() const { return source_->info().spec; }
  const TargetRequest& target_request() const { return request_; }
  const Encoding& encoding() const { return source_->info().encoding; }
  /// One more than the largest label, or the format's own count if that is more. 0 unless the targets are classes.
  int64_t classes() const;
  const TargetSummary& targets() const { return *targets_; }
  /// Of the content and the selection, not of any path.
  uint64_t fingerprint() const { return fingerprint_; }
  const SampleSource& source() const { return *source_; }

  int64_t sample_id(int64_t index) const;
  /// Empty for samples of a fixed length.
  LengthAt lengths() const;
  /// May throw `CorruptSample`.
  void read(int64_t id, SampleKey key, SampleBuffers fields) const;

  /// The same samples with nothing drawn at random: `read` ignores its key. `DataSets::eval` is already so.
  Dataset for_evaluation() const;

  /// The same samples, but `read` clips the targets' outliers to the reach of the others.
  Dataset with_outliers_clipped() const;

  /// Refuses training data whose samples all have the same class.
  void check_has_two_classes() const;
  /// Refuses a label that a model with this many classes cannot predict. Other kinds of target always pass.
  void check_labels(int64_t model_classes) const;
  /// The same samples, but `read` refuses one with an id past a limit. Kernels index by id, and a large file of tokens
  /// is not read through when it is opened.
  Dataset within(const IdLimits& limits) const;

 private:
  void describe_selection();

  std::shared_ptr<const SampleSource> source_;
  TargetRequest request_;
  std::shared_ptr<const std::vector<int64_t>> ids_;
  bool all_but_these_ = true;
  int64_t size_ = 0;
  uint64_t fingerprint_ = 0;
  std::shared_ptr<const TargetSummary> targets_;
  std::vector<std::vector<int64_t>> limits_;  ///< By field, once there are any: none, one, or one for each element.
  bool draws_ = true;
  bool clips_outliers_ = false;
};

/// Calls `visit` with the target of each of the dataset's representative samples, unaugmented. They must be values.
void for_each_target(const Dataset& dataset,
                     const std::function<void(int64_t id, std::span<const float> target)>& visit);

}  // namespace lockstep
