"""Running a model: runners, sessions, workers, and environments for other Paddle versions."""
