#pragma once

// Numbers as a person reads them.

#include <cstdint>
#include <string>

namespace lockstep {

/// "60,000"
std::string with_commas(int64_t count);

/// Three digits and a prefix: "987", "9.87k", "1.20G".
std::string abbreviate(double amount);

/// "0:07", "12:30", "3:05:00", "2d 04h"
std::string format_duration(double seconds);

/// "97.3%", or a dash for a fraction of nothing.
std::string percent(double fraction);

}  // namespace lockstep
