"""Tiles and cooperating threads, as the front end holds them."""
