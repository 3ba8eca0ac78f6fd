"""Facts, preferences, notes and lessons, and the quarantine that guards them."""
