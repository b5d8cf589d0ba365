"""Sends a station's figures to a server. docs/reference/formats.md describes the protocol."""
