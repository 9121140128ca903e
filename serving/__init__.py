"""Runs any exported Paddle program, in process or behind Triton. Knows no model of the zoo."""
