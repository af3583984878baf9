lockstep_room(runtime
  SOURCES compact_tables.cpp decoder.cpp device_queue.cpp evaluation.cpp executor.cpp feeder.cpp fixed_point_scales.cpp
          flat_layout.cpp forecast.cpp graph_copy.cpp id_numbering.cpp memory_budget.cpp memory_needs.cpp moments.cpp
          plans.cpp probe.cpp probe_plan.cpp profiler.cpp program.cpp report_reader.cpp runtime.cpp slow_paths.cpp
          step_program.cpp stored_tensors.cpp trace.cpp training_buffers.cpp updater.cpp
  USES core graph data guard ops device model compile comm)
