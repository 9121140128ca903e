"""The zoo's cards as Triton models."""
