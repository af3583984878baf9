#pragma once

// From the config's `data` section to datasets.

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "lockstep/core/config.hpp"
#include "lockstep/core/events.hpp"
#include "lockstep/data/augmentation.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/io/file_content.hpp"

namespace lockstep {

enum class SourceUse {
  train,
  eval,
  /// The file need have no labels. They are not read, and no sample is left out.
  predict,
};

struct Inheritance;

/// What the rest of the config, and the rank, have to say about how samples are read.
struct ReadingOptions {
  std::vector<Augmentation> augment;
  bool skip_corrupt = false;
  /// What the model starts from. If it is a folder with a tokenizer, text takes that by default.
  std::optional<std::filesystem::path> model_folder;
  std::optional<int64_t> model_vocabulary;         ///< How many token ids that model takes, if it says.
  bool resumes = false;                            ///< Whether the data is opened to train on from a checkpoint.
  std::shared_ptr<const Inheritance> inheritance;  ///< From that model, if there is one.
  int threads = 1;                                 ///< For decoding images.
  std::string today;                               ///< Rank 0's date, for a chat template that prints it.
  /// Is told of a corrupt sample that is found, and skipped, after opening. It is called on the loader's threads.
  std::function<void(std::string_view)> warn;
};

/// What the search for copies came to. It takes a pass over the data, so the run keeps it.
struct Split {
  uint64_t key = 0;  ///< Of the data, the seed and the fraction that it holds for.
  /// Ascending: the held-out ids or, of tokens, where the sides take turns. None if copies do not affect the split.
  std::vector<int64_t> places;
};

/// How to find a source's copies faster than by reading each input. Either may be empty. Any thread may call them.
struct SampleHashes {
  std::function<uint64_t(int64_t id)> quick;  ///< Equal for copies, and seldom for others.
  std::function<uint64_t(int64_t id)> full;   ///< Equal only for copies.
};

/// A column of the data to predict, as it is written, with a cell for each sample.
struct KeptColumn {
  std::string name;
  std::vector<std::string> cells;
};

struct SourceRequest {
  uint64_t seed = 0;
  TargetRequest targets;
  /// The inputs that the model reads as ids, which an array cannot tell. "input" stands for the only one.
  std::set<std::string> id_inputs;
  SourceUse use = SourceUse::train;
  /// The fraction to hold out. A format may ignore it, and then its samples are split at random, class by class.
  double holdout = 0;
  /// The training data's, to be followed in place of making a new one. There always is one, unless `use` is `train`.
  const Encoding* encoding = nullptr;
  /// If the data is opened for a run that has a checkpoint, the encoding in that.
  const Encoding* begun_with = nullptr;
  const Split* stored_split = nullptr;  ///< Likewise, if it has one.
  ReadingOptions reading;
  std::vector<std::string> keep;  ///< For `predict`, the columns to give as `kept`.

  int edition() const {
    const Encoding* known = encoding != nullptr ? encoding : begun_with;
    return known != nullptr ? known->edition : Encoding::current_edition;
  }
};

struct OpenedSource {
  std::shared_ptr<const SampleSource> source;
  /// A format that splits its own holdout gives one of these: other samples, or some of `source`'s ids, ascending.
  std::shared_ptr<const SampleSource> held_out;
  std::vector<int64_t> held_out_ids;
  /// What the user should know of how the files were read.
  std::vector<Notice> notices;
  std::optional<Split> split;  ///< From a format that splits its own holdout, and would not search again.
  bool may_have_duplicates = true;
  SampleHashes hashes;
  std::vector<ContentPart> parts;  ///< None if the fingerprint covers every byte.
  std::vector<KeptColumn> kept;
};

/// A format with its options filled in. No file is read until it is called.
using SourceOpener = std::function<OpenedSource(const SourceRequest&)>;

/// Each list has one value for each channel (a sample's first axis), or one for all.
struct Normalization {
  std::vector<double> mean;
  std::vector<double> std;
};

/// The inputs that `data.normalize` applies to: the only one that is not ids, or else the images.
std::vector<size_t> inputs_to_normalize(const SampleSpec& spec);

/// The inputs and columns that a source's keys name.
struct SourceNames {
  std::vector<std::string> inputs;  ///< Empty for a single input without a name.
  std::vector<std::string> ignored_columns;
  std::optional<std::string> label_column;
};

struct Format;

struct DataOptions {
  const Format* format = nullptr;  ///< This and the names are `train`'s.
  SourceNames names;
  SourceOpener train;
  SourceOpener eval;                       ///< May be empty.
  double holdout = 0;                      ///< The fraction of `train` to evaluate on instead.
  std::optional<Normalization> normalize;  ///< Floats are read with it. Bytes are left for the model to normalise.
  bool shuffle = true;
  /// The keys that a model's folder may settle, since the config does not: "data.train.size".
  std::set<std::string> left_open;
  ReadingOptions reading;
  /// From the run's checkpoint, if it has one.
  std::shared_ptr<const Encoding> begun_with;
  std::shared_ptr<const Split> stored_split;
};

DataOptions read_data_options(const Section& data);

struct DataSets {
  Dataset train;
  std::optional<Dataset> eval;         ///< Has the same `spec()` as `train`.
  std::vector<Notice> notices;         ///< For the terminal.
  std::shared_ptr<const Split> split;  ///< For the run to keep, if there is one.
  std::vector<ContentPart> parts;      ///< The training data's, then those of "data.eval".
  std::vector<KeptColumn> kept;
};

/// Reads and checks the files. No dataset is empty. Inputs and target values that are not finite are let through:
/// the guards skip their steps and name them.
DataSets open_data(const DataOptions& options, uint64_t seed, const TargetRequest& targets,
                   const std::set<std::string>& id_inputs = {});

/// Opens `options.train` as more data for a model that was trained on samples of `spec`, and gives it as `train`.
/// `to_grey` is for image files and a model of one channel.
DataSets open_like_training(const DataOptions& options, SourceRequest request, const SampleSpec& spec, bool to_grey);

}  // namespace lockstep
