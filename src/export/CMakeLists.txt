# Merging adapters loops over the weights.
lockstep_room(export PROFILE hot USES setup)
