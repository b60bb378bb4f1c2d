"""Actors in processes of their own, references to them, supervisors, and the directory of names."""
