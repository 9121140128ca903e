"""Long measurements that the docs quote. Each is a command: python -m tests.proofs.NAME."""
