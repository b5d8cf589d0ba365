"""Teaches the station's model from its reviews, applies the result, and takes it back."""
