#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace lockstep {

/// Small files by their plain names.
using NamedFiles = std::map<std::string, std::string>;

/// What the training data's numbers stand for. Checkpoints keep it, so that other data is later read in the same way
/// without the training files.
struct Encoding {
  static constexpr int current_edition = 2;

  /// By label. Empty where the classes are only numbers, or tokens.
  std::vector<std::string> class_names;
  /// How many tokens or nodes an i32 input can name. 0 for other inputs, and where the format cannot know.
  int64_t id_count = 0;
  /// 255 where an array of bytes became 0 to 1.
  double input_divisor = 1;
  /// The same for named inputs: those that were bytes.
  std::vector<std::string> byte_inputs;
  /// The model learns (value - target_offset) / target_scale in place of a target value.
  double target_offset = 0;
  double target_scale = 1;
  /// The format's own, such as columns.json, vocab.json, merges.txt or nodes.txt.
  NamedFiles files;
  /// The rules by which a run reads and splits its data. It keeps those that it began with. `open_data` sets this.
  int edition = current_edition;

  bool operator==(const Encoding&) const = default;
};

/// `encoding.files`, and encoding.json for the other fields.
NamedFiles to_files(const Encoding& encoding);

/// The reverse of `to_files`. Files that name no edition, as in a checkpoint of format 1, are of edition 1.
Encoding encoding_from_files(NamedFiles files);

}  // namespace lockstep
