"""Backing a home up, restoring it, and moving in from another agent."""
