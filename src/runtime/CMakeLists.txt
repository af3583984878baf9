lockstep_room(runtime
  SOURCES device_queue.cpp evaluation.cpp executor.cpp feeder.cpp fixed_point_scales.cpp memory_budget.cpp
          parameter_store.cpp plans.cpp probe.cpp program.cpp report_reader.cpp runtime.cpp
          step_program.cpp trace.cpp training_buffers.cpp
  USES core graph data guard ops device model compile comm)
