"""From the core graph to tensor operations, with one module for each reading of it."""
