lockstep_room(observe SOURCES metrics_file.cpp terminal.cpp USES core)
