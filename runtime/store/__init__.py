"""The station's records: its SQLite database, the migrations, and the grains' pictures."""
