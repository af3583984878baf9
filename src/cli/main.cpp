#include <malloc.h>

#include <csignal>
#include <cstdio>

#include "cli/command_line.hpp"
#include "cli/commands.hpp"
#include "cli/devices.hpp"
#include "cli/launch.hpp"
#include "lockstep/launch/machine.hpp"
#include "lockstep/launch/slurm.hpp"
#include "lockstep/system/say.hpp"
#include "lockstep/system/stop_signals.hpp"

namespace lockstep {
namespace {

std::vector<Command> commands() {
  return {
      train_command(),    init_command(),   eval_command(),   predict_command(), export_command(),
      generate_command(), report_command(), plan_command(),   find_lr_command(), replay_command(),
      tokenize_command(), doctor_command(), schema_command(), ops_command(),
  };
}

// Left to itself, glibc raises these limits whenever a large block is freed. It then keeps a freed copy of the weights
// resident for the whole run, which no plan of the memory could foresee.
void return_large_blocks_when_freed() {
#ifdef M_MMAP_THRESHOLD
  ::mallopt(M_MMAP_THRESHOLD, 2 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 8 << 20);
#endif
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) try {
  // A file-size limit must fail the write, which is then reported, and not kill the process.
  (void)std::signal(SIGXFSZ, SIG_IGN);
  lockstep::stop_with_parent();
  lockstep::return_large_blocks_when_freed();
  lockstep::unpin_from_first_core();
  // The launcher parses its own flags, and passes the rest on untouched.
  if (argc > 1 && std::string_view(argv[1]) == "launch") return lockstep::run_launch(argc, argv);
  if (argc > 1 && std::string_view(argv[1]) == "train") {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (const std::optional<int> exit_code = lockstep::leave_batch_script(arguments)) return *exit_code;
  }
  lockstep::locate_bundled_mpi();
  return static_cast<int>(lockstep::run_command_line(lockstep::commands(), std::span(argv, argc)));
} catch (const lockstep::Error& error) {
  lockstep::say_error(error.what());
  return static_cast<int>(error.code());
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "error: a bug in lockstep: %s. Please report it.\n", error.what());
  return static_cast<int>(lockstep::ExitCode::bug);
}
