"""The version of the method that turns stored facts into figures."""

METHOD_VERSION = 2
"""Raise it with any change that gives other figures, statuses or flags for the same facts.

Cached weeks of another version are then worked out anew, and the next sync sends every day again,
so that the server gets a revision of each day that has changed. Version 1 is that of exine 0.1.0.
"""
