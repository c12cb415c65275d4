"""Regions as tensors: their pieces, and how points are drawn from and moved into them."""
