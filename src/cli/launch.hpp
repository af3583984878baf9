#pragma once

namespace lockstep {

/// `lockstep launch`, given the whole command line. Prints its own errors, and returns the exit code.
int run_launch(int argc, char** argv);

}  // namespace lockstep
