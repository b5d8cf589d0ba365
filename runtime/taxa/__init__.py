"""The taxon list: which kinds of pollen and spores there are, and what people call them."""
