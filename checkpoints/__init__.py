"""Checkpoint files, their naming schemes and the cards that describe them. Never imports Paddle."""
