"""Training: the recipe, a step in each graph mode, the loop, and the state from which it resumes."""
