"""The compiled batch path: rows in slots, expressions, and operators over changes."""
