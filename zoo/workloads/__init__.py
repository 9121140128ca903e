"""What is timed: one definition of each workload, for every command that times it."""
