"""Times lockstep beside PyTorch. docs/performance.md gives the method."""
