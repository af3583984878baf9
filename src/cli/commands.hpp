#pragma once

// Each is in the file of its name, and has a row in main.cpp.

#include "cli/command.hpp"

namespace lockstep {

Command train_command();

Command init_command();

Command eval_command();

Command predict_command();

Command export_command();

Command generate_command();

Command replay_command();

Command tokenize_command();
Command doctor_command();

Command schema_command();
Command ops_command();

Command report_command();

Command plan_command();

Command find_lr_command();

}  // namespace lockstep
