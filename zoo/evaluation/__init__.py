"""How good a model's answers are: scoring, accuracy, comparison with a baseline, and diagnosis."""
