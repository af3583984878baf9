#include <random>

#include "data/fixtures.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

struct Specimen {
  std::string format;
  std::string inputs;
  std::string labels;
};

std::vector<Specimen> specimens() {
  const std::string elements = bytes_of<int16_t>({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
  const std::string idx_labels = idx_file({2}, "\1\2");
  const std::string npy_labels = npy_file("<f4", "(2, 1)", bytes_of<float>({1, 0}));
  return {
      {"idx", idx_file({2, 2, 3}, elements, 0x0B), idx_labels},
      {"idx", gzipped(idx_file({2, 4, 3}, elements)), gzipped(idx_labels)},
      {"npy", npy_file(">i2", "(2, 6)", elements), npy_labels},
      {"npy", npy_with_dict("{'descr': '<f2', 'fortran_order': True, 'shape': (2, 2, 3), }", elements, 2), npy_labels},
  };
}

void mutate(std::string& file, std::mt19937& random) {
  if (file.empty()) return;
  constexpr std::string_view telling_bytes =
      "\x01\x7f\x80\xff"
      "0129-,()[]{}'\" ";
  const size_t place = random() % file.size();
  const char telling = telling_bytes[random() % telling_bytes.size()];
  switch (random() % 5) {
    case 0: file[place] = static_cast<char>(file[place] ^ (1U << (random() % 8))); break;
    case 1: file[place] = telling; break;
    case 2: file.insert(place, 1 + (random() % 20), telling); break;
    case 3: file.erase(place, 1 + (random() % 4)); break;
    default: file.resize(place);
  }
}

TEST_CASE("a file cut at any byte is refused") {
  const DataFolder folder;
  for (const auto& [format, inputs, labels] : specimens()) {
    for (size_t size = 1; size < inputs.size(); ++size) {
      CAPTURE(format, size);
      REQUIRE_THAT(folder.refusal(format, inputs.substr(0, size), labels),
                   ContainsSubstring("train-inputs is cut short"));
    }
  }
}

TEST_CASE("a mutated file is either read within its bytes or refused by name") {
  const DataFolder folder;
  std::mt19937 random(4);
  for (const Specimen& specimen : specimens()) {
    int accepted = 0;
    for (int trial = 0; trial < 500; ++trial) {
      Specimen mutant = specimen;
      for (int i = 0; i <= trial % 3; ++i) mutate(random() % 4 > 0 ? mutant.inputs : mutant.labels, random);
      CAPTURE(specimen.format, trial);
      try {
        const Contents contents = contents_of(folder.open_files(mutant.format, mutant.inputs, mutant.labels));
        REQUIRE(contents.inputs.size() <= std::max<size_t>(mutant.inputs.size(), 24));
        ++accepted;
      } catch (const Error& error) {
        REQUIRE(error.code() == ExitCode::bad_input);
        REQUIRE_THAT(error.what(), ContainsSubstring("train-inputs") || ContainsSubstring("train-labels"));
      }
    }
    CHECK(accepted > 0);
  }
}

}  // namespace
}  // namespace lockstep::test
