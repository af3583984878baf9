#pragma once

// libFuzzer (scripts/fuzz) and the quick mutation test drive the same targets.

#include <functional>
#include <string>
#include <vector>

#include "data/fixtures.hpp"
#include "support/targets.hpp"

namespace lockstep::test {

struct SpecimenFile {
  std::string name;  ///< Without one, it is handed over in memory alone.
  std::string content;
};

/// Sound files, and how the product reads them. `read` may throw an `Error` that is not a bug, and nothing else.
struct Specimen {
  std::vector<SpecimenFile> files;
  std::function<void(const DataFolder& folder, const std::vector<SpecimenFile>& files)> read;
};

/// An input's first byte picks a specimen, and the rest takes the place of that one's files.
class FuzzTarget {
 public:
  explicit FuzzTarget(std::string_view name);

  static std::vector<std::string> names();

  /// Each specimen as an input.
  std::vector<std::string> seeds() const;
  /// The message that the input is refused with, or none if it is read.
  std::optional<std::string> run(std::string_view input) const;

 private:
  std::vector<Specimen> specimens_;
  DataFolder folder_;
};

void read_some_samples(const Dataset& dataset);

/// Opens the files with `keys` as the config's `data`, and reads samples of all that this gives.
Specimen data_specimen(std::string keys, std::vector<SpecimenFile> files, const TargetRequest& targets = {});

std::vector<Specimen> array_specimens();
std::vector<Specimen> checkpoint_specimens();
std::vector<Specimen> config_specimens();
std::vector<Specimen> csv_specimens();
std::vector<Specimen> edge_specimens();
std::vector<Specimen> encoding_specimens();
std::vector<Specimen> image_specimens();
std::vector<Specimen> launch_specimens();
std::vector<Specimen> metrics_specimens();
std::vector<Specimen> pt2_specimens();
std::vector<Specimen> template_specimens();
std::vector<Specimen> text_specimens();

}  // namespace lockstep::test
