"""People's decisions on candidates and hours, and the galleries in which they are made."""
