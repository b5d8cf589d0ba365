"""One module for each version of the server's database."""
