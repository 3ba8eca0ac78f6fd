"""The soak: every trigger and channel at once, under faults. See docs/soak.md."""
