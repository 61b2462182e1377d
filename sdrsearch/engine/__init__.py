"""Beliefs, likelihoods, policies and the loop. Nothing here does I/O."""
