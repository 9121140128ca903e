"""PyTorch models as Paddle layers, proven against PyTorch and scored as GraphNet scores."""
