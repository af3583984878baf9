lockstep_room(core PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads PRIVATE XxHash::XxHash)
