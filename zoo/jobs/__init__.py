"""One module or folder for each command. It reads as the steps of that command, and owns its result type."""
