"""From files to batches: listings, decoders, DALI pipelines and the reference loader."""
