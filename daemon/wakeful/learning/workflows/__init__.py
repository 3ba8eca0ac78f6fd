"""Workflows that are worked out from runs that took the same path."""
