"""The `browser` tool. Only `calls` and `views` are imported before its first call."""
