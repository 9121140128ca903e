"""The ideas that every job shares, each once: verdicts, intervals, agreement, timing, graph modes and the cluster."""
