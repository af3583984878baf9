#include "lockstep/init/starter.hpp"

#include "init/starter_configs.hpp"
#include "lockstep/core/destination.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/hub.hpp"
#include "lockstep/core/shell.hpp"
#include "lockstep/predict/destination.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/setup/run_setup.hpp"

namespace lockstep {
namespace {

/// Opens the data and fits the model as `train` will, so that init refuses whatever that would.
Starter tried_starter(World& world, const DataOutline& outline, const StarterRequest& request, bool holds_out) {
  Starter starter;
  RunOptions options;
  world.together("reading the config", [&] {
    const std::filesystem::path folder = std::filesystem::absolute(request.out).lexically_normal().parent_path();
    starter = make_starter(outline, request, folder, holds_out);
    options = read_run_options(Config::parse(starter.config, request.out));
  });
  try {
    open_setup(world, options);
  } catch (const SharedError&) {
    if (options.data.holdout == 0) throw;
    // Some data cannot be split, as when it is all copies of a few samples.
    starter = tried_starter(world, outline, request, false);
    starter.remarks.emplace_back("There are too few different samples to hold any out, so the run is not evaluated.");
  }
  return starter;
}

}  // namespace

std::string write_starter(World& world, StarterRequest request) {
  const std::filesystem::path& out = request.out;
  DataOutline outline;
  world.together("looking at the data", [&] {
    if (std::error_code cause; !request.overwrite && std::filesystem::exists(out, cause)) {
      refuse("{} is already there.\n  Choose another --out, or add --force to replace it.", out.string());
    }
    if (auto& model = request.data.model_folder) model = hub::resolve({.name = *model}, "--from");
    outline = outline_data(request.data);
  });
  Starter starter = tried_starter(world, outline, request, true);
  on_leader(world, "writing the config", [&] {
    const auto is_config = [&](std::string_view head) { return is_users_config(out, head); };
    write_file_atomically(
        prepare_destination(
            {.out = out, .inputs = {request.data.path}, .kind = "a config to start from", .recognises = is_config}),
        starter.config);
  });

  std::string remarks;
  for (const std::string& remark : starter.remarks) remarks += remark + '\n';
  starter.use.replace(starter.use.find("RUN"), 3, as_argument("runs/" + out.stem().string()));
  return fmt::format("{} holds {}.\n{}Wrote {}. Next:\n  lockstep train {}\n  lockstep {}\n",
                     request.data.path.string(), starter.finding, remarks, out.string(), as_argument(out), starter.use);
}

}  // namespace lockstep
