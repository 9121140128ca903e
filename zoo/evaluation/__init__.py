"""Predictions, accuracy and verdicts."""
