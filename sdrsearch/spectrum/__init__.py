"""SortPM on a receiver: which bins hold an emitter, from energies with an unknown floor."""
