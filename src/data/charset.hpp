#pragma once

#include "lockstep/data/open_data.hpp"
#include "lockstep/io/text_content.hpp"

namespace lockstep {

/// The config's `charset`, as it holds for the files that `request` opens.
Charset charset_for(Charset charset, const SourceRequest& request);

}  // namespace lockstep
