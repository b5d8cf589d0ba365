"""Audits: the random draw, and its answers."""
