"""What is timed and how: the workloads, the peers, and asv's plugin and history."""
