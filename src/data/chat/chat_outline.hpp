#pragma once

#include "lockstep/data/outline.hpp"

namespace lockstep::chat {

bool recognises_chat(const OutlineRequest& request);
DataOutline outline_chat(const OutlineRequest& request);

}  // namespace lockstep::chat
