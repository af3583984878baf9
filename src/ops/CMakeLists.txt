lockstep_room(ops
  SOURCES batch_norm.cpp bias.cpp concat.cpp conv2d.cpp decide.cpp dropout.cpp fixed_point.cpp linear.cpp loss.cpp pointwise.cpp pool2d.cpp
          reshape.cpp statistics.cpp update.cpp window.cpp
          attention.cpp edges.cpp flops.cpp embedding.cpp layer_norm.cpp normalize.cpp
  USES core graph)
