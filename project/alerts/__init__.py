"""Alert rules as users define them, in Python, in tickplant.conf and in LiveView's XML."""
