"""Reading users' files: CSV, JSON Lines and Parquet."""
