"""The core graph and the pure passes over it. Nothing here imports torch or numpy."""
