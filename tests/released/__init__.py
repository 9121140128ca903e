"""What has been released keeps working: the Python interface, the command line and every stored format.

To hold a later release, add its commit to RELEASES in releases.py and run `python -m tests.released.snapshot COMMIT`.
"""
