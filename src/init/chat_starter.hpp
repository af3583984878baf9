#pragma once

#include "init/setting.hpp"
#include "init/starter_configs.hpp"

namespace lockstep {

/// LoRA on the model in `setting.data.model_folder`.
Starter chat_starter(const ChatOutline& chats, const Setting& setting);

}  // namespace lockstep
