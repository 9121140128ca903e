"""What works on a machine and a device: its parts, its operators, and the pages for a new device."""
