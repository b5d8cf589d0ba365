"""Sends a station's figures to a server. docs/sync-format.md describes the protocol."""
