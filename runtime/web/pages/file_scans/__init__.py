"""Reads slides from the files of a watched folder, in the background of the pages."""
