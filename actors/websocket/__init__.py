"""The adapter for feeds of JSON over a WebSocket."""
