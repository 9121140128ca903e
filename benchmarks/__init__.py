"""The asv suite: thin classes over zoo.bench. Discovery imports neither Paddle nor DALI."""
