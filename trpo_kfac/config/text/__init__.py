"""Config files as text."""
