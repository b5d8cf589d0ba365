"""Scans, with their fields, candidates and pictures."""
