"""Image data sets and the reference networks."""

from dllogic.vision.images import SAMPLE, Images, load_images
from dllogic.vision.networks import NETWORKS, build_network

__all__ = ["NETWORKS", "SAMPLE", "Images", "build_network", "load_images"]
