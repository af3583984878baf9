#include "lockstep/setup/archive.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <functional>

#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/data/format.hpp"
#include "lockstep/model/exported.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/self_check.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view reading_archive = "reading the exported model";

bool is_on_disk(const fs::path& path) {
  std::error_code unknown;
  return fs::exists(path, unknown);
}

bool lacks_archive(const RunOptions& options) { return options.model.exported && !options.model.exported->archive; }

std::optional<FileContent> open_if_same(const fs::path& path, uint64_t fingerprint) {
  std::error_code unknown;
  if (!fs::is_regular_file(path, unknown) || fs::is_empty(path, unknown)) return std::nullopt;
  FileContent file(path);
  return fingerprint_of(file.bytes()) == fingerprint ? std::optional(file) : std::nullopt;
}

pt2::Archive open_copy(const FileContent& copy) try { return pt2::Archive(copy); } catch (const Error& error) {
  fail(error.code(), "{}\n  It is the run's own copy. Delete it, and the run takes \"model.path\" again.",
       error.what());
}

/// A run that goes on has its own weights, so a new export of the same graph makes no difference to it.
void compare_with_copy(const fs::path& original, const FileContent& copy, RunOptions& options) {
  if (open_if_same(original, fingerprint_of(copy.bytes()))) return;
  if (!have_same_graph(pt2::Archive(FileContent(original)), open_copy(copy))) {
    refuse(
        "{} holds another run: {} is not the model that it has trained.\n  To train the new model, choose another "
        "--run-dir, or add --fresh to move the old run aside.\n  To resume the old one, add --set model.path={}.",
        options.run_dir.string(), original.string(), copy.name());
  }
  options.model.exported.value().notices.push_back(
      {.text = fmt::format("{} was exported again, with the same graph. The run goes on from its checkpoint, and uses "
                           "none of the new file's values\n  To start from those, add --fresh.",
                           original.string()),
       .warning = true});
}

FileContent archive_to_train(RunOptions& options, bool fresh) {
  const fs::path original = options.model.exported.value().path;
  const fs::path copy = options.run_dir / archive_copy_name;
  if (fresh || !is_on_disk(copy) || (is_on_disk(original) && !options.data.reading.resumes)) {
    if (!is_on_disk(original)) {
      refuse("{}: \"model.path\" names {}, which does not exist.\n  Write it with lockstep.save_model{}.",
             options.origin, original.string(), is_on_disk(copy) ? ", or copy " + copy.string() + " there" : "");
    }
    // A mapping would show a later export to the same path, and a rollback to step 0 reads the weights again.
    const FileContent mapped(original);
    return {mapped.name(), as_text(mapped.bytes())};
  }
  FileContent own(copy);
  if (is_on_disk(original)) {
    compare_with_copy(original, own, options);
  } else {
    options.model.exported.value().notices.push_back(
        {.text = fmt::format("{} does not exist, so the run uses its own copy.", original.string())});
  }
  return own;
}

FileContent saved_archive(const fs::path& original, const fs::path& folder, uint64_t fingerprint) {
  for (const fs::path& path : {folder / archive_copy_name, folder / ".." / ".." / archive_copy_name, original}) {
    if (std::optional<FileContent> file = open_if_same(path, fingerprint)) return *file;
  }
  refuse(
      "{} needs the exported model that it was trained from, but its {} is missing or has changed, and so has {}.\n"
      "  Copy that file from the run folder.",
      folder.string(), archive_copy_name, original.string());
}

/// Gives every rank the leader's file. One that finds the same on its own disk maps that.
FileContent share_archive(World& world, std::optional<FileContent> file, const fs::path& own_path) {
  const std::string name = world.broadcast_text(file ? file->name() : "", reading_archive);
  std::array<uint64_t, 2> facts{file ? fingerprint_of(file->bytes()) : 0, file ? file->bytes().size() : 0};
  world.broadcast(std::as_writable_bytes(std::span(facts)), reading_archive);
  const auto [fingerprint, size] = facts;
  world.together(reading_archive, [&] {
    if (file) return;
    const bool is_runs_copy = fs::path(name).filename() == archive_copy_name;
    file = open_if_same(is_runs_copy ? fs::path(name) : own_path, fingerprint);
    if (file || is_runs_copy || !is_on_disk(own_path)) return;
    refuse("{} holds another model on rank {} than on rank 0.\n  Copy it to this host again.", own_path.string(),
           world.rank());
  });
  if (std::ranges::count(world.all_gather(file ? "has it" : "", reading_archive), "") == 0) return file.value();

  std::string bytes;
  world.together(reading_archive, [&] {
    bytes = world.is_leader() ? std::string(as_text(file.value().bytes())) : std::string(size, '\0');
  });
  world.broadcast(std::as_writable_bytes(std::span(bytes)), reading_archive);
  return file ? *file : FileContent(name, bytes);
}

/// What the loss is, and what it asks of the labels, may depend on the model's forward.
void settle_loss(RunOptions& options) {
  const ExportedOptions& model = options.model.exported.value();
  if (options.loss.is_default && model.computes_loss) {
    Json config = *options.config;
    config["loss"] = {{"type", "model"}};
    options.record(std::move(config));
  } else if (options.loss.type != "model") {
    if (model.predicts) return;
    refuse(
        "{}: the model returns only its own loss, so there is no prediction for {} to score.\n  Set \"loss\" to "
        "{{\"type\": \"model\"}}.",
        options.origin, options.loss.type);
  }
  options.loss = own_loss(model.labels_argument ? std::optional(model.labels_argument->type.dtype) : std::nullopt);
}

// With a second sigmoid, every answer is yes.
void warn_of_probabilities_as_logits(RunOptions& options) {
  ExportedOptions& model = options.model.exported.value();
  if (options.loss.type != "cross_entropy" && options.loss.type != "bce_with_logits") return;
  if (const std::optional<std::string> op = final_probabilities(model)) {
    model.notices.push_back(
        {.text = fmt::format("{} takes logits, but the model's prediction is probabilities already: see {}\n"
                             "  Export the model without that last step, or have it return its own loss.",
                             options.loss.type, *op),
         .warning = true});
  }
}

void take_archive(RunOptions& options, const FileContent& file) {
  use_archive(options.model, pt2::Archive(file),
              {.inputs = options.data.names.inputs, .holds_tokens = options.data.format->holds_tokens});
  settle_loss(options);
  warn_of_probabilities_as_logits(options);
  if (options.model.exported.value().takes_bytes && options.data.normalize) {
    refuse("{}: the model takes uint8, so its inputs cannot be normalised.\n  Remove \"data.normalize\".",
           options.origin);
  }
}

void open_archive(World& world, RunOptions& options, const std::function<FileContent()>& find) {
  std::optional<FileContent> leaders;
  on_leader(world, reading_archive, [&] { leaders = find(); });
  const FileContent file = share_archive(world, std::move(leaders), options.model.exported.value().path);
  world.together(reading_archive, [&] { take_archive(options, file); });
}

}  // namespace

uint64_t fingerprint_of(const pt2::Archive& archive) { return fingerprint_of(archive.file().bytes()); }

RunOptions with_archive(World& world, RunOptions options, bool fresh) {
  if (!lacks_archive(options)) return options;
  open_archive(world, options, [&] { return archive_to_train(options, fresh); });
  on_leader(world, "checking the export", [&] { check_export(options.model.exported.value()); });
  return options;
}

RunOptions with_saved_archive(World& world, RunOptions options, const fs::path& folder, uint64_t fingerprint) {
  if (lacks_archive(options)) {
    open_archive(world, options,
                 [&] { return saved_archive(options.model.exported.value().path, folder, fingerprint); });
  }
  return options;
}

}  // namespace lockstep
