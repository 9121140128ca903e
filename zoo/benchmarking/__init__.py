"""Speed across Paddle versions: the asv suite, its report, and the verdict on an upgrade."""
