"""The benchmarks' other side, in plain PyTorch. Only a child process imports it."""
