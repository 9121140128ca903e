"""The asv suite: thin classes over zoo.workloads. Discovery imports neither Paddle nor DALI."""
