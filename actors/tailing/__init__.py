"""The adapter that follows a growing file of CSV or JSON Lines."""
