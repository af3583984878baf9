#pragma once

// LoRA on the language model in `setting.data.model_folder`.

#include "init/setting.hpp"
#include "init/starter_configs.hpp"

namespace lockstep {

Starter chat_starter(const ChatOutline& chats, const Setting& setting);
Starter corpus_starter(const TextOutline& text, const Setting& setting);

}  // namespace lockstep
