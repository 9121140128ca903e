"""Run folders and their reports."""
