#include "cli/job.hpp"

#include <cstdio>
#include <new>

#include "cli/devices.hpp"

namespace lockstep {
namespace {

ExitCode print(const Error& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return error.code();
}

ExitCode run_in(World& world, Listener& terminal, const std::function<ExitCode(const Environment&)>& command) {
  try {
    return command({.world = world, .terminal = terminal, .open_device = [&](const RunOptions& options) {
                      return open_device(world, options, terminal);
                    }});
  } catch (const SharedError& error) {
    return world.is_leader() ? print(error) : error.code();
  } catch (const Error& error) {
    world.abort(error);
  } catch (const std::bad_alloc&) {
    world.abort({ExitCode::bad_input, "out of memory"});
  } catch (const std::exception& error) {
    world.abort({ExitCode::bug, fmt::format("a bug in lockstep: {}. Please report it.", error.what())});
  }
  return ExitCode::bug;
}

}  // namespace

ExitCode run_job(const WorldOptions& options, Listener& terminal,
                 const std::function<ExitCode(const Environment&)>& command) {
  std::unique_ptr<World> world;
  try {
    world = join_world(options);
  } catch (const Error& error) {
    return print(error);
  }
  return run_in(*world, terminal, command);
}

}  // namespace lockstep
