"""What works on a machine and a device: operators, models, and the report for a contribution."""
