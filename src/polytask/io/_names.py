"""Moved to `polytask._text`."""

from polytask._text import NUMBER, Names, folded, loose_key, number_key, tidy

__all__ = ["NUMBER", "Names", "folded", "loose_key", "number_key", "tidy"]
