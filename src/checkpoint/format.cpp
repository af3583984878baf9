#include "checkpoint/format.hpp"

#include <fcntl.h>
#include <malloc.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "checkpoint/disk.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "lockstep/checkpoint/saved_weights.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/json_count.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr int64_t format_version = 2;
constexpr const char* model_file = "model.safetensors";
constexpr const char* optimizer_file = "optimizer.safetensors";
constexpr const char* average_file = "ema.safetensors";
constexpr const char* state_file = "state.json";
constexpr size_t max_state_bytes = size_t{1} << 30;

/// state.json checks itself: it opens with the checksum of all that follows this line.
std::string seal_for(std::string_view body) {
  return fmt::format("{{\n  \"checksum\": \"{}\",\n", to_hex(hash_bytes(std::as_bytes(std::span(body)))));
}

std::string sealed(const Json& object) {
  const std::string body = object.dump(2).substr(std::string_view("{\n").size()) + '\n';
  return seal_for(body) + body;
}

bool seal_holds(std::string_view text) {
  const size_t length = seal_for("").size();
  return text.size() > length && text.starts_with(seal_for(text.substr(length)));
}

/// Whether it is a sound file of a known format but for that one digit.
bool has_damaged_format(std::string text) {
  constexpr std::string_view key = "\"format\": ";
  const size_t place = text.find(key);
  if (place == std::string::npos) return false;
  for (int64_t version = 1; version <= format_version; ++version) {
    if (seal_holds(text.replace(place + key.size(), 1, std::to_string(version)))) return true;
  }
  return false;
}

Json measure(std::span<const std::byte> bytes) {
  return {{"bytes", bytes.size()}, {"xxh3", to_hex(hash_bytes(bytes))}};
}

// In pieces, since a mapped file would count as memory in use.
Json measure(const fs::path& path) {
  const File file(path, O_RDONLY, ExitCode::storage);
  const size_t size = file.size();
  std::vector<std::byte> piece(std::min(size, LazyTensor::piece_bytes));
  Hasher hasher;
  while (const size_t count = file.read(piece)) hasher.add(std::span(piece).first(count));
  return {{"bytes", size}, {"xxh3", to_hex(hasher.hash())}};
}

Json write_tensors(const fs::path& file, StateDict tensors) {
  write_weights(file, tensors);
  tensors.clear();
#ifdef __GLIBC__
  ::malloc_trim(0);  // Or the heap would keep their pages.
#endif
  return measure(file);
}

void write_durably(const fs::path& path, std::string_view content) {
  const File file(path, O_WRONLY | O_CREAT | O_TRUNC, ExitCode::storage);
  file.write(content);
  file.sync();
}

bool is_extra_file(const std::string& name) {
  return name != model_file && name != optimizer_file && name != average_file && name != state_file;
}

bool is_plain(const std::string& name) { return fs::path(name).filename() == name && !name.starts_with('.'); }

fs::path require_file(const fs::path& folder, const std::string& name) {
  if (!is_present(folder / name)) throw Damage(fmt::format("{} is missing", name));
  return folder / name;
}

fs::path verified(const fs::path& folder, const std::string& name, const Json& state) {
  const Json found = measure(require_file(folder, name));
  const Json& written = state.at("files").at(name);
  if (found.at("bytes") != written.at("bytes")) {
    throw Damage(fmt::format("{} has {} bytes, not {}", name, found.at("bytes").dump(), written.at("bytes").dump()));
  }
  if (found != written) throw Damage(fmt::format("{} does not match its checksum", name));
  return folder / name;
}

Json parse_state(std::string_view text) {
  try {
    return parse_json(text, state_file);
  } catch (const Error&) {
    throw Damage(fmt::format("{} is cut short or garbled", state_file));
  }
}

Json read_state(const fs::path& folder) {
  const std::string text = read_file(require_file(folder, state_file), max_state_bytes, ExitCode::storage);
  Json state = parse_state(text);
  // Before the checksum, which a later format may compute in another way.
  if (state.contains("format") && state["format"].is_number() && state["format"] > format_version &&
      !has_damaged_format(text)) {
    refuse(
        "{} is in format {}, but this lockstep reads only formats up to {}.\n"
        "  Use the newer lockstep that wrote it. If there was none, it is damaged: move it away.",
        folder.string(), state["format"].dump(), format_version);
  }
  if (!seal_holds(text)) throw Damage(fmt::format("{} does not match its checksum", state_file));
  return state;
}

Checkpoint from_state(const Json& state) {
  Checkpoint checkpoint{.step = count_in(state.at("step")),
                        .identity = {.config = state.at("config").dump()},
                        .state = state.at("trainer").dump(),
                        .rollback_target = state.at("rollback_target").get<bool>()};
  if (state.contains("audited_step")) checkpoint.audited_step = count_in(state.at("audited_step"));
  if (state.contains("eval_loss")) checkpoint.eval_loss = state.at("eval_loss").get<double>();
  if (state.contains("data")) checkpoint.data = state.at("data").dump();
  for (const auto& item : state.at("fingerprints").items()) {
    checkpoint.identity.fingerprints[item.key()] = std::strtoull(item.value().get<std::string>().c_str(), nullptr, 16);
  }
  return checkpoint;
}

std::map<std::string, std::string> read_extra_files(const fs::path& folder, const Json& state) {
  std::map<std::string, std::string> files;
  for (const auto& item : state.at("files").items()) {
    const std::string& name = item.key();
    if (!is_plain(name)) throw Damage(fmt::format("{} names a file outside its folder", state_file));
    if (!is_extra_file(name)) continue;
    files[name] = read_file(verified(folder, name, state), max_state_bytes, ExitCode::storage);
  }
  return files;
}

[[noreturn]] void fail_as_foreign(const Json::exception& problem) {
  throw Damage(fmt::format("{} is not as lockstep writes it: {}", state_file, problem.what()));
}

}  // namespace

bool is_checkpoint(const fs::path& folder) {
  // Two, since a damaged one may lack any file, and since other programs use these names too.
  const auto is_there = [&](const char* name) { return is_present(folder / name); };
  return std::ranges::count_if(std::array{model_file, optimizer_file, state_file}, is_there) >= 2;
}

std::optional<fs::path> average_in(const fs::path& folder) {
  const bool has_one = is_present(folder / average_file) && is_checkpoint(folder);
  return has_one ? std::optional(folder / average_file) : std::nullopt;
}

void write_checkpoint(const fs::path& folder, Checkpoint checkpoint) {
  Json state = {{"format", format_version}, {"step", checkpoint.step}, {"rollback_target", checkpoint.rollback_target}};
  if (checkpoint.audited_step) state["audited_step"] = *checkpoint.audited_step;
  if (checkpoint.eval_loss && std::isfinite(*checkpoint.eval_loss)) state["eval_loss"] = *checkpoint.eval_loss;
  state["files"][model_file] = write_tensors(folder / model_file, std::move(checkpoint.model));
  state["files"][optimizer_file] = write_tensors(folder / optimizer_file, std::move(checkpoint.optimizer));
  if (!checkpoint.average.empty())
    state["files"][average_file] = write_tensors(folder / average_file, std::move(checkpoint.average));
  for (const auto& [name, content] : checkpoint.files) {
    expect(is_extra_file(name) && is_plain(name), "a checkpoint's extra files have plain names of their own");
    write_durably(folder / name, content);
    state["files"][name] = measure(std::as_bytes(std::span(content)));
  }
  state["fingerprints"] = Json::object();
  for (const auto& [key, hash] : checkpoint.identity.fingerprints) state["fingerprints"][key] = to_hex(hash);
  state["config"] = parse_json(checkpoint.identity.config, "the resolved config", ExitCode::bug);
  state["data"] = parse_json(checkpoint.data, "the data's facts", ExitCode::bug);
  state["trainer"] = parse_json(checkpoint.state, "the trainer's state", ExitCode::bug);
  write_durably(folder / state_file, sealed(state));
  sync_folder(folder);
}

Checkpoint read_checkpoint(const fs::path& folder, bool with_optimizer) try {
  const Json state = read_state(folder);
  Checkpoint checkpoint = from_state(state);
  const fs::path model = verified(folder, model_file, state);
  const fs::path optimizer = verified(folder, optimizer_file, state);
  std::optional<fs::path> average;
  if (state.at("files").contains(average_file)) average = verified(folder, average_file, state);
  checkpoint.model = open_weights(with_optimizer ? model : average.value_or(model), ExitCode::storage);
  if (with_optimizer) checkpoint.optimizer = read_safetensors(optimizer, ExitCode::storage);
  if (with_optimizer && average) checkpoint.average = open_safetensors(*average, ExitCode::storage);
  checkpoint.files = read_extra_files(folder, state);
  return checkpoint;
} catch (const Json::exception& problem) {
  fail_as_foreign(problem);
}

Checkpoint read_checkpoint_without_tensors(const fs::path& folder) try {
  const Json state = read_state(folder);
  Checkpoint checkpoint = from_state(state);
  checkpoint.files = read_extra_files(folder, state);
  return checkpoint;
} catch (const Json::exception& problem) {
  fail_as_foreign(problem);
}

Checkpoint read_checkpoint_state(const fs::path& folder) try {
  return from_state(read_state(folder));
} catch (const Json::exception& problem) {
  fail_as_foreign(problem);
}

}  // namespace lockstep
