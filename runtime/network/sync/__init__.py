"""Sends a station's figures to a server. docs/reference/sync-format.md describes the protocol."""
