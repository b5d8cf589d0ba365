"""What the server's pages and the station's have in common."""
