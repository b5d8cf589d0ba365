"""Detects pollen grains in a stack of focal planes, and names their taxa."""
