"""Sequenced replay feeds."""
