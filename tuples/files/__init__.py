"""Reading users' files: CSV, JSON Lines and Parquet. reading.py is the way in."""
