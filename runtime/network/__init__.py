"""Joins stations: `sync` sends a station's figures, and `server` collects them."""
