"""The live web page: its static files, and the WebSocket that shows it windows onto live results."""
