"""Fuse views, and the maps between them, into the map or reduction that reads them."""
