"""Layouts, labels and views, resolved once into an immutable problem."""
