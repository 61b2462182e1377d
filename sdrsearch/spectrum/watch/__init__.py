"""Watching a band whose bins change state. Times are observed time: gaps are left out."""
