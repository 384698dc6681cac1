"""File, bytes or frame -> pixels: the one image path for training and the device."""

from edge_reid.images.jpeg import decode_grey
from edge_reid.images.resampling import resize
from edge_reid.images.sources import Source, digest, load, load_whole, read
from edge_reid.images.stored import stored_copy

__all__ = ["Source", "decode_grey", "digest", "load", "load_whole", "read", "resize", "stored_copy"]
