"""Editor support, over the Language Server Protocol."""
