"""GPT-2 124M and ResNet-50 on one GPU, beside PyTorch. docs/performance.md gives the method."""
