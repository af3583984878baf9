#pragma once

#include <string>
#include <vector>

#include "data/chat/chat_encoder.hpp"
#include "data/chat/rows.hpp"
#include "lockstep/data/open_data.hpp"

namespace lockstep::chat {

struct ChatSample : EncodedChat {
  RowPlace place;
};

struct ChatFile {
  std::string name;
  std::vector<ChatSample> samples;
  std::vector<Notice> notices;  ///< Of what was cut, skipped or left out.
};

/// Refuses the first bad conversation by its line, unless those are to be skipped, and a file without any target.
ChatFile read_chat_file(const TextContent& file, const ChatEncoder& encoder, const ReadingOptions& reading);

}  // namespace lockstep::chat
