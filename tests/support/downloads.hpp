#pragma once

#include <cstdlib>
#include <iostream>
#include <string_view>

#include "support/catch.hpp"

namespace lockstep::test {

/// Fails the test in CI. Elsewhere it says that the test is skipped, and the caller returns.
inline void not_downloaded(std::string_view what) {
  constexpr std::string_view reason = " is not installed, or could not be downloaded\n";
  const char* ci = std::getenv("CI");
  if (ci != nullptr && *ci != 0) FAIL(what << reason);
  std::cout << "SKIPPED: " << what << reason;
}

}  // namespace lockstep::test
