#include "cli/job.hpp"

#include <nlohmann/json.hpp>

#include <cstdio>
#include <new>

#include "cli/devices.hpp"
#include "lockstep/observe/terminal.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

ExitCode print(const Error& error) {
  say_error(error.what());
  return error.code();
}

ExitCode run_in(World& world, Listener& terminal, const Job& job) {
  try {
    return job({.world = world,
                .terminal = terminal,
                .open_device = [&](const RunOptions& options) { return open_device(world, options, terminal); },
                .screen = Screen(stdout)});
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

ExitCode run_configured(WorldOptions world, const std::function<RunOptions()>& load_options, Listener& terminal,
                        const ConfiguredJob& job) {
  // The config gives the deadline for joining, so it is read first; but its mistakes wait until they can be told once.
  RunOptions options;
  std::exception_ptr mistake;
  try {
    options = load_options();
  } catch (const std::exception&) {
    mistake = std::current_exception();
  }
  world.timeout_s = options.distributed.timeout_s;
  return run_job(world, terminal, [&](const Environment& environment) {
    environment.world.together("reading the config", [&] {
      if (mistake) std::rethrow_exception(mistake);
    });
    return job(environment, options);
  });
}

}  // namespace

ExitCode run_job(const WorldOptions& options, Listener& terminal, const Job& job) {
  unpin_from_first_core();  // For a program that calls the library, and so has a `main` of its own.
  std::unique_ptr<World> world;
  try {
    world = join_world(options);
  } catch (const Error& error) {
    return print(error);
  }
  return run_in(*world, terminal, job);
}

ExitCode run_job(WorldOptions options, const Job& job) {
  options.has_nothing_to_save = true;
  Terminal terminal(stderr);
  return run_job(options, terminal, job);
}

ExitCode run_job(const std::function<RunOptions()>& load_options, Listener& terminal, const ConfiguredJob& job) {
  return run_configured({}, load_options, terminal, job);
}

ExitCode run_job(const std::string& config, std::span<const std::string> overrides, const ConfiguredJob& job) {
  Terminal terminal(stderr);
  const auto load_options = [&] { return read_run_options(Config::load(config, overrides)); };
  return run_configured({.has_nothing_to_save = true}, load_options, terminal, job);
}

std::vector<std::string> with_run_dir(std::vector<std::string> overrides,
                                      const std::optional<std::string>& run_dir) try {
  // As a JSON string, so that a folder called 1 or true stays a name.
  if (run_dir) overrides.push_back("run_dir=" + Json(*run_dir).dump());
  return overrides;
} catch (const Json::type_error&) {
  refuse("--run-dir is not valid UTF-8, so the run folder could not record it");
}

void print_result(World& world, const std::string& text) {
  world.together("printing the result", [&] {
    if (!world.is_leader()) return;
    if (std::fwrite(text.data(), 1, text.size(), stdout) < text.size() || std::fflush(stdout) != 0) {
      refuse("cannot write the result to standard output");
    }
  });
}

}  // namespace lockstep
