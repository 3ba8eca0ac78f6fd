"""Replay and evals: runs on a copy of the home, with no side effect."""
