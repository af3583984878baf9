#include "fuzz/target.hpp"

#include <array>

namespace lockstep::test {
namespace {

struct Row {
  std::string_view name;
  std::vector<Specimen> (*specimens)();
};

constexpr std::array target_rows{
    Row{"arrays", array_specimens},      Row{"checkpoint", checkpoint_specimens},
    Row{"config", config_specimens},     Row{"csv", csv_specimens},
    Row{"edges", edge_specimens},        Row{"encoding", encoding_specimens},
    Row{"images", image_specimens},      Row{"launch", launch_specimens},
    Row{"metrics", metrics_specimens},   Row{"pt2", pt2_specimens},
    Row{"template", template_specimens}, Row{"text", text_specimens},
};

constexpr std::string_view between_files = "\x1c\x1d";

}  // namespace

void read_some_samples(const Dataset& dataset) {
  constexpr int64_t at_each_end = 4;
  SampleArrays sample(dataset.spec(), 1);
  for (int64_t index = 0; index < std::min(dataset.size(), at_each_end); ++index) {
    dataset.read(dataset.sample_id(index), index, sample.sample(0));
    dataset.read(dataset.sample_id(dataset.size() - 1 - index), std::nullopt, sample.sample(0));
  }
}

FuzzTarget::FuzzTarget(std::string_view name) {
  const auto* const row = std::ranges::find(target_rows, name, &Row::name);
  if (row == target_rows.end()) refuse("there is no fuzz target \"{}\"", name);
  specimens_ = row->specimens();
}

std::vector<std::string> FuzzTarget::names() {
  std::vector<std::string> names;
  names.reserve(target_rows.size());
  for (const Row& row : target_rows) names.emplace_back(row.name);
  return names;
}

std::vector<std::string> FuzzTarget::seeds() const {
  std::vector<std::string> seeds;
  for (const Specimen& specimen : specimens_) {
    std::string seed(1, static_cast<char>(seeds.size()));
    for (const SpecimenFile& file : specimen.files) {
      if (&file != &specimen.files.front()) seed += between_files;
      seed += file.content;
    }
    seeds.push_back(seed);
  }
  return seeds;
}

std::optional<std::string> FuzzTarget::run(std::string_view input) const {
  if (input.empty()) return "no input";
  const Specimen& specimen = specimens_[static_cast<uint8_t>(input.front()) % specimens_.size()];
  input.remove_prefix(1);
  std::vector<SpecimenFile> files = specimen.files;
  for (SpecimenFile& file : files) {
    file.content = input.substr(0, &file == &files.back() ? input.size() : input.find(between_files));
    input.remove_prefix(std::min(input.size(), file.content.size() + between_files.size()));
    if (!file.name.empty()) folder_.write(file.name, file.content);
  }
  try {
    specimen.read(folder_, files);
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() == ExitCode::bug) throw;
    return error.what();
  }
}

Specimen data_specimen(std::string keys, std::vector<SpecimenFile> files, const TargetRequest& targets) {
  return {std::move(files), [keys = std::move(keys), targets](const DataFolder& folder, const auto& /*files*/) {
            const DataSets sets = folder.open(keys, targets);
            read_some_samples(sets.train);
            if (sets.eval) read_some_samples(*sets.eval);
          }};
}

}  // namespace lockstep::test
