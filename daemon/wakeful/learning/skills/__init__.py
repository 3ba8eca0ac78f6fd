"""Skills in the Agent Skills format, and the tools that they declare."""
