"""Text as a TOML value. tomlkit's own escapes include some that tomllib cannot read."""

import json
import re


def quoted(text: str) -> str:
    lines = [json.dumps(line, ensure_ascii=False)[1:-1] for line in text.split("\n")]
    body = "\n".join(lines).replace("\x7f", "\\u007f")
    if len(lines) == 1:
        return f'"{body}"'
    # Here a quote needs its backslash only before another, or at the end.
    return '"""\n' + re.sub(r'\\"(?=[^\\])', '"', body) + '"""'
