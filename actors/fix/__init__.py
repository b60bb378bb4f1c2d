"""FIX: its messages, its session, and the market-data adapter."""
