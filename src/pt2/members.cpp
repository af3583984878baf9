#include "pt2/members.hpp"

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "pt2/fields.hpp"

namespace lockstep::pt2 {
namespace {

[[noreturn]] void refuse_other_file(const std::string& origin, std::string_view what) {
  refuse(
      "{} is {}\n  Load the model in PyTorch 2.9 or later, and write it with lockstep.save_model(model, inputs, "
      "\"net.pt2\"), or with torch.export.save.",
      origin, what);
}

constexpr std::string_view a_pickle =
    "a pickle, as torch.save writes it. That is Python code, which lockstep never runs";

FileContent checked_zip(const FileContent& file) {
  if (is_zip(file)) return file;
  const std::string_view text = as_text(file.bytes());
  if (text.starts_with("version https://git-lfs")) {
    refuse("{} is a Git LFS pointer, and not the model\n  Run git lfs pull.", file.name());
  }
  refuse_other_file(file.name(), text.starts_with("\x80") ? a_pickle : "not an archive of torch.export");
}

}  // namespace

Archive::Members::Members(const FileContent& file) : origin_(file.name()), zip_(checked_zip(file)) {
  // The root folder has the name that the file was saved under.
  const std::vector<std::string>& names = zip_.names();
  constexpr std::string_view mark = "archive_format";
  const auto marked = std::ranges::find_if(
      names, [&](const std::string& name) { return name == mark || name.ends_with("/" + std::string(mark)); });
  if (marked == names.end()) refuse_other_zip();
  const std::string root = marked->substr(0, marked->size() - mark.size());
  for (size_t index = 0; index < names.size(); ++index) {
    if (names[index].starts_with(root)) index_of_.emplace(names[index].substr(root.size()), index);
  }

  const auto holds = [&](const char* path, std::string_view text) { return as_text(at(path).bytes()) == text; };
  if (!holds("archive_format", "pt2") || !holds("archive_version", "0")) {
    refuse("{} has a later format than lockstep reads\n  Upgrade lockstep, or export with an earlier PyTorch.",
           origin_);
  }
  if (find("byteorder") && !holds("byteorder", "little")) {
    refuse("{} is big-endian\n  Export it on a little-endian machine.", origin_);
  }
  if (!index_of_.contains("models/model.json")) {
    refuse_other_file(origin_,
                      "a package of compiled code or of named models, without the one that torch.export.save writes");
  }
  if (index_of_.contains("data/weights/model.pt")) {
    refuse_other_file(origin_, "from PyTorch 2.8, which pickles the weights, and lockstep opens no pickle");
  }
}

bool Archive::Members::has_name_ending(std::string_view end) const {
  return std::ranges::any_of(zip_.names(), [&](const std::string& name) { return name.ends_with(end); });
}

void Archive::Members::refuse_other_zip() const {
  if (has_name_ending("serialized_exported_program.json")) {
    refuse_other_file(origin_, "from a PyTorch before 2.8, which pickles the weights, and lockstep opens no pickle");
  }
  if (has_name_ending("constants.pkl")) refuse_other_file(origin_, "TorchScript, and not an archive of torch.export");
  refuse_other_file(origin_, has_name_ending("data.pkl") ? a_pickle : "a zip file, but not an archive of torch.export");
}

std::optional<FileContent> Archive::Members::find(const std::string& path) {
  const auto index = index_of_.find(path);
  if (index == index_of_.end()) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  if (!opened_.contains(path)) {
    opened_.emplace(path, zip_.read(index->second, fmt::format("{}: {}", origin_, one_line(path))));
  }
  return opened_.at(path);
}

FileContent Archive::Members::at(const std::string& path) {
  std::optional<FileContent> member = find(path);
  if (!member) refuse("{} is incomplete: it has no {}\n  Export the model again.", origin_, one_line(path));
  return *std::move(member);
}

}  // namespace lockstep::pt2
