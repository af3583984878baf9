#include "lockstep/checkpoint/init_from.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/checkpoint/safetensors.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_listed = 6;

std::string list_names(std::span<const std::string> names) {
  std::vector<std::string> words;
  for (const std::string& name : names.first(std::min(names.size(), most_listed))) words.push_back(quote(name));
  if (names.size() > most_listed) words.push_back(fmt::format("{} more", names.size() - most_listed));
  return names.empty() ? "no tensor" : join_words(words);
}

std::vector<HostTensor> read_weights(const fs::path& file) {
  std::error_code unknown;
  if (fs::is_directory(file, unknown)) {
    refuse("\"model.init_from\" names the folder {}.\n  Name a file, such as a checkpoint's model.safetensors.",
           file.string());
  }
  try {
    return read_safetensors(file, ExitCode::bad_input);
  } catch (const Error& error) {
    refuse("\"model.init_from\": {}", error.what());
  }
}

void narrow_to_f32(HostTensor& tensor) {
  HostTensor narrow = HostTensor::zeros(tensor.name, {.shape = tensor.type.shape});
  std::ranges::transform(tensor.values<double>(), narrow.values<float>().begin(),
                         [](double value) { return static_cast<float>(value); });
  tensor = std::move(narrow);
}

/// Why `given` cannot stand in for `wanted`, or nothing if it can.
std::string misfit(const HostTensor& given, const HostTensor& wanted) {
  if (given.type.shape != wanted.type.shape) {
    return fmt::format("is {} in the file, but {} in the model", to_string(given.type.shape),
                       to_string(wanted.type.shape));
  }
  if (given.type.dtype != wanted.type.dtype) {
    return fmt::format("is {} in the file, but {} in the model", name_of(given.type.dtype), name_of(wanted.type.dtype));
  }
  const auto finite = [](float value) { return std::isfinite(value); };
  if (given.type.dtype == DType::f32 && !std::ranges::all_of(given.values<float>(), finite)) {
    return "holds NaN or an infinite value";
  }
  return "";
}

[[noreturn]] void refuse_misfits(const fs::path& file, std::span<const std::string> misfits) {
  std::string lines;
  for (const std::string& line : misfits.first(std::min(misfits.size(), most_listed))) lines += "\n    " + line;
  if (misfits.size() > most_listed) lines += fmt::format("\n    and {} more", misfits.size() - most_listed);
  refuse(
      "\"model.init_from\": {} does not fit the model:{}\n  To start a layer afresh, give it a \"name\" that the "
      "file lacks.",
      file.string(), lines);
}

}  // namespace

InitReport init_from(const fs::path& file, std::span<HostTensor> model) {
  std::vector<HostTensor> given = read_weights(file);
  InitReport report;
  std::vector<std::pair<HostTensor*, HostTensor*>> matches;
  std::vector<std::string> misfits;
  for (HostTensor& wanted : model) {
    const auto match = std::ranges::find(given, wanted.name, &HostTensor::name);
    (match == given.end() ? report.missing : report.loaded).push_back(wanted.name);
    if (match == given.end()) continue;
    if (match->type.dtype == DType::f64 && wanted.type.dtype == DType::f32) narrow_to_f32(*match);
    const std::string problem = misfit(*match, wanted);
    if (!problem.empty()) misfits.push_back(quote(wanted.name) + " " + problem);
    matches.emplace_back(&wanted, &*match);
  }
  for (const HostTensor& tensor : given) {
    if (std::ranges::count(report.loaded, tensor.name) == 0) report.unused.push_back(tensor.name);
  }

  if (!misfits.empty()) refuse_misfits(file, misfits);
  if (matches.empty()) {
    refuse(
        "\"model.init_from\": {} shares no tensor with the model.\n  The file has {}.\n  The model has {}.\n"
        "  Give each layer the \"name\" that it has in the file.",
        file.string(), list_names(report.unused), list_names(report.missing));
  }
  for (const auto& [wanted, match] : matches) wanted->bytes = std::move(match->bytes);
  return report;
}

Notice describe(const InitReport& report, const fs::path& file) {
  std::string text = fmt::format("Loaded {} from {}.", count_of(std::ssize(report.loaded), "tensor"), file.string());
  if (!report.missing.empty())
    text += "\n  Missing from it, so initialised afresh: " + list_names(report.missing) + ".";
  if (!report.unused.empty()) text += "\n  Unused: " + list_names(report.unused) + ".";
  return {.text = text, .warning = !report.missing.empty() || !report.unused.empty()};
}

}  // namespace lockstep
