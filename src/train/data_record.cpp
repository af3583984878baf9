#include "lockstep/train/data_record.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "lockstep/setup/broadcast.hpp"

namespace lockstep {
namespace {

constexpr std::string_view checking = "checking the data";

}  // namespace

void DataRecord::check(World& world, const RunSetup& setup, const std::optional<Checkpoint>& saved) {
  if (setup.data.parts.empty()) return;
  on_leader(world, checking, [&] {
    const bool is_stored = saved && saved->files.contains(content_file);
    hashes_.emplace(setup.data.parts, is_stored ? std::string_view(saved->files.at(content_file)) : "");
    const ContentHashes::Comparison comparison = hashes_->compare();
    if (!comparison.changed.empty()) {
      refuse(
          "{} cannot be resumed: {} has other content than the run was trained on.\n  Restore it, choose another "
          "--run-dir, or add --fresh to move the old run aside.",
          setup.options.run_dir.string(), comparison.changed);
    }
    if (comparison.unproven.empty()) return;
    refuse(
        "{} cannot be resumed: {} has a new modification time, and the run stopped before it had hashed all of it, so "
        "it may have changed.\n  Restore it with its time (cp -p, rsync -t), or add --fresh to move the old run aside.",
        setup.options.run_dir.string(), comparison.unproven);
  });
  check_other_hosts(world, setup);
}

void DataRecord::check_other_hosts(World& world, const RunSetup& setup) {
  const ContentHashes unread(setup.data.parts, "");
  const std::vector<std::string> versions = world.all_gather(unread.version(), checking);
  if (std::ranges::adjacent_find(versions, std::not_equal_to()) == versions.end()) return;

  std::string leaders;
  on_leader(world, checking, [&] {
    if (unread.is_quick()) hashes_->complete();
    leaders = hashes_->text();
  });
  leaders = world.broadcast_text(leaders, checking);
  // One rank reads for all that see the same files.
  const bool reads = std::ranges::find(versions, unread.version()) - versions.begin() == world.rank();
  std::string proven;
  world.together(checking, [&] {
    if (!reads || world.is_leader()) return;
    const ContentHashes::Comparison comparison = ContentHashes(setup.data.parts, leaders).compare();
    if (!comparison.changed.empty()) {
      refuse("{} has other content than on rank 0.\n  Copy it to this host again.", comparison.changed);
    }
    if (comparison.unproven.empty()) proven = unread.version();
  });
  const std::vector<std::string> answers = world.all_gather(proven, checking);
  std::set<std::string> good(answers.begin(), answers.end());
  good.erase("");
  if (hashes_) hashes_->set_good_versions(std::move(good));
}

void DataRecord::begin() {
  if (hashes_) hashes_->complete_in_background();
}

NamedFiles DataRecord::files(World& world, const RunSetup& setup) {
  NamedFiles files = to_files(setup.data.train.encoding());
  if (setup.data.split) files[split_file] = to_text(*setup.data.split);
  if (hashes_) {
    hashes_->wait([&] { return world.stop_requested() || world.has_lost_peers(); });
    files[content_file] = hashes_->text();
  }
  return files;
}

}  // namespace lockstep
