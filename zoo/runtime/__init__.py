"""Graph modes, runners, and what differs between Paddle versions."""
