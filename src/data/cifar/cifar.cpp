#include "data/cifar/cifar.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "data/formats.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/io/folder.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::array<const char*, CifarBatch::classes> class_names{"airplane", "automobile", "bird",  "cat",  "deer",
                                                                   "dog",      "frog",       "horse", "ship", "truck"};

std::string_view guess_other_content(std::string_view bytes, int64_t record_bytes) {
  constexpr size_t tar_magic = 257;
  if (bytes.starts_with('\x80')) return "It is a Python pickle. Download CIFAR-10's binary version.";
  if (bytes.size() > tar_magic && bytes.substr(tar_magic).starts_with("ustar"))
    return "It is a tar archive. Unpack it.";
  if (bytes.size() % (record_bytes + 1) == 0) return "It looks like CIFAR-100. Save that as .npy files.";
  return "Is it cut short? Download it again.";
}

class CifarSource : public SampleSource {
 public:
  CifarSource(const std::vector<fs::path>& files, const std::string& name, std::vector<ContentPart>& parts) {
    info_ = {.spec = input_and_target(
                 {.shape = {CifarBatch::channels, CifarBatch::side, CifarBatch::side}, .dtype = DType::u8},
                 {.dtype = DType::i32}),
             .inputs_name = name,
             .targets_name = name,
             .encoding = {.class_names = {class_names.begin(), class_names.end()}}};
    for (const fs::path& file : files) {
      const CifarBatch& batch = batches_.emplace_back(FileContent(file));
      first_ids_.push_back(info_.samples);
      info_.samples += batch.samples();
      info_.fingerprint = fingerprint_of(batch.file().bytes(), info_.fingerprint);
      if (batch.file().bytes().size() > most_bytes_hashed) batch.file().list_parts(batch.file().bytes(), parts);
    }
  }

  const SourceInfo& info() const override { return info_; }
  void read(int64_t id, SampleKey /*key*/, SampleBuffers fields) const override {
    const size_t batch = batch_of(id);
    const int64_t record = id - first_ids_[batch];
    if (!fields[0].empty()) std::ranges::copy(batches_[batch].planes(record), fields[0].begin());
    if (!fields[1].empty()) elements_of<int32_t>(fields[1]).front() = batches_[batch].label(record);
  }
  void check_unchanged() const override {
    for (const CifarBatch& batch : batches_) batch.file().check_unchanged();
  }

 private:
  size_t batch_of(int64_t id) const { return std::ranges::upper_bound(first_ids_, id) - first_ids_.begin() - 1; }

  std::vector<CifarBatch> batches_;
  std::vector<int64_t> first_ids_;
  SourceInfo info_;
};

/// A folder stands for the training batches in it, or for the test batch.
std::vector<fs::path> batch_files(const std::vector<fs::path>& paths, SourceUse use) {
  const std::string_view prefix = use == SourceUse::train ? "data_batch" : "test_batch";
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    if (std::error_code unreadable; !fs::is_directory(path, unreadable)) {
      files.push_back(path);
      continue;
    }
    std::vector<std::string> names = list_folder(path).files;
    std::erase_if(names, [&](const std::string& name) { return !name.starts_with(prefix); });
    if (names.empty()) refuse("{} has no {}*.bin. Name the files in \"paths\".", path.string(), prefix);
    for (const std::string& name : names) files.push_back(path / name);
  }
  return files;
}

SourceOptions read_cifar_options(const Section& source) {
  const std::vector<fs::path> paths = source.files("paths", "CIFAR-10's binary batches, or their folder");
  return {.open = [paths](const SourceRequest& request) {
    std::string name = paths.front().string();
    if (paths.size() > 1) name += " and " + count_of(std::ssize(paths) - 1, "more file");
    if (request.targets.wants_values()) {
      refuse("the labels of {} are classes.\n  Set \"loss.type\" to \"cross_entropy\".", name);
    }
    OpenedSource opened;
    opened.source = std::make_shared<CifarSource>(batch_files(paths, request.use), name, opened.parts);
    return opened;
  }};
}

}  // namespace

CifarBatch::CifarBatch(FileContent file) : file_(std::move(file)) {
  if (file_.bytes().size() % record_bytes != 0) {
    refuse("{} has {}, which is not a whole number of CIFAR-10's records of {}.\n  {}", file_.name(),
           count_of(std::ssize(file_.bytes()), "byte"), count_of(record_bytes, "byte"),
           guess_other_content(as_text(file_.bytes()), record_bytes));
  }
  for (int64_t sample = 0; sample < samples(); ++sample) {
    if (label(sample) < classes) continue;
    refuse("{}: record {} has the label {}, but CIFAR-10's run from 0 to {}.\n  Download its binary version again.",
           file_.name(), sample, label(sample), classes - 1);
  }
}

Format cifar_format() {
  return {.name = "cifar",
          .read_options = read_cifar_options,
          .keys_for = [](const NewSource& given) { return keys_with_path(given, "paths"); },
          .holds_pixels = true};
}

}  // namespace lockstep
