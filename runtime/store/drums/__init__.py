"""Drums, their logs, and the slides that are cut from them or hold timed samples."""
