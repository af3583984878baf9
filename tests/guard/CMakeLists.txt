lockstep_sources(sources)
lockstep_test(guard SOURCES ${sources} USES guard)
