"""Models: where each kind comes from, and the networks as Paddle layers."""
