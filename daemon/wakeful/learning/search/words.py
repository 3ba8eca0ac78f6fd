"""Text as the words that are indexed and sought, the same for every language."""

import re
import unicodedata
from functools import cache

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: no space tells where a word ends.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff"
)
# Accents, Hebrew and Arabic vowel signs, and invisible joiners. Other marks spell the word.
OPTIONAL = (
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0610-\u061a\u0640\u064b-\u065f"
    "\u0670\u06d6-\u06ed\u200c\u200d\ufe00-\ufe0f]"
)
PLAIN = dict(zip("đðøłħıŧةىیک", "ddolhitهييك", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}  # noqa: RUF001


@cache
def _plain(character: str) -> str:
    """What stands for a character that is not ASCII."""
    apart = re.sub(OPTIONAL, "", unicodedata.normalize("NFKD", character).casefold())
    letters = unicodedata.normalize("NFC", apart)
    spelled = "".join(
        PLAIN.get(c) or (str(int(c)) if c.isdecimal() else c)
        if unicodedata.category(c)[0] in "LMN"
        else " "
        for c in letters
    )
    return re.sub(f"[{UNSPACED}]", r" \g<0> ", spelled)


def words(text: str) -> list[str]:
    """Lower case and without accents. In a script without spaces each character is one."""
    composed = unicodedata.normalize("NFKC", text)
    folded = re.sub(r"[^\x00-\x7f]", lambda match: _plain(match[0]), composed).lower()
    return re.findall(r"[^\x00-/:-`{-\x7f]+", folded)
