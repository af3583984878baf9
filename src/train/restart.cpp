#include "train/restart.hpp"

#include "lockstep/checkpoint/held_folder.hpp"
#include "lockstep/checkpoint/preview.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/system/clock.hpp"
#include "lockstep/system/machine.hpp"

namespace lockstep {
namespace {

bool is_the_jobs(const HeldFolder& folder, const Handover& handover) {
  const std::string holder = folder.holder();
  // Of a job that has only just been started, all that can be told is whether other hosts write here.
  if (!handover.has_folder) return !holder.empty() && !holder.ends_with(" on " + host_name());
  if (!handover.holder.empty() && holder != handover.holder) return false;
  // A copy has the same signature.
  return handover.folder_host.empty() ||
         preview_resume_point(folder.path()).value_or(Checkpoint{}).step >= handover.saved_step;
}

// The former rank 0 may not have ended yet, and NFS keeps a dead host's lock for 90 s.
void await_lock(World& world, HeldFolder& folder, Listener& notices) {
  constexpr double patience_s = 100;
  const Stopwatch waited;
  for (bool has_told = false; !folder.is_locked(); has_told = true) {
    world.advance("waiting for the run folder's lock");
    try {
      folder.lock(notices);
    } catch (const Error& error) {
      if (error.code() != ExitCode::bad_input || waited.seconds() > patience_s) throw;
      if (!has_told)
        notices.publish(Notice{.text = "Waiting for the run folder's lock: " + folder.holder() + " has it."});
    }
  }
}

[[noreturn]] void refuse_other_folder(const Handover& handover, const std::string& run_dir) {
  if (handover.folder_host.empty()) {
    fail(ExitCode::storage,
         "the job is not restarted: its run folder {} on {} was deleted, moved or replaced.\n  Put it back, or pass "
         "--run-dir, and run the command again.",
         run_dir, host_name());
  }
  fail(ExitCode::storage,
       "the job cannot go on without {0}: it has the run folder {1}, and {2} does not see that folder.\n  Bring {0} "
       "back and run the command again, or copy the folder to {2} and list that host first.{3}",
       handover.folder_host, run_dir, host_name(),
       handover.has_folder ? " On a shared file system, any host can take over." : " For a new run, add --fresh.");
}

}  // namespace

void require_same_folder(World& world, const Handover& handover, const std::filesystem::path& run_dir,
                         Listener& notices) {
  if (!handover.has_folder && handover.folder_host.empty()) return;
  on_leader(world, "looking for the run folder", [&] {
    HeldFolder folder(run_dir);
    if (!folder.open_if_used() || !is_the_jobs(folder, handover)) refuse_other_folder(handover, run_dir);
    if (!handover.folder_host.empty()) await_lock(world, folder, notices);
  });
}

}  // namespace lockstep
