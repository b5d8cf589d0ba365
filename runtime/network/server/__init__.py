"""Collects the figures of a network's stations, and serves them."""
