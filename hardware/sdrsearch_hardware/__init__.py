"""The driver layer: query sets to tunings or beams, to IQ, to energies."""
