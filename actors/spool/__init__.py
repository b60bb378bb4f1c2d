"""Banded file publishing."""
