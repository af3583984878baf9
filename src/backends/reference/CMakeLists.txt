lockstep_room(reference
  SOURCES backend.cpp batch_norm.cpp bias.cpp concat.cpp conv2d.cpp decide.cpp dropout.cpp fixed_point.cpp linear.cpp loss.cpp pointwise.cpp
          pool2d.cpp reshape.cpp statistics.cpp sums.cpp update.cpp
          attention.cpp edges.cpp embedding.cpp layer_norm.cpp normalize.cpp
  USES core graph ops device)
