"""Text as the words that are indexed, and a query as the terms that are sought, in any language."""

import re
import unicodedata
from functools import lru_cache
from itertools import islice, pairwise

TERMS = 100
HAN = "\u3005\u3400-\u9fff\U00020000-\U0003ffff"
# Thai, Lao, Myanmar, Khmer, kana and Hangul too: no space tells where a word or its stem ends.
UNSPACED = f"{HAN}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\uac00-\ud7af"
# Accents, Hebrew and Arabic vowel signs, and invisible joiners. Other marks spell the word.
OPTIONAL = (
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0610-\u061a\u0640\u064b-\u065f"
    "\u0670\u06d6-\u06ed\u200c\u200d\ufe00-\ufe0f]"
)
# Letters that Unicode does not take apart, but that people type in another way.
PLAIN = dict(zip("đðøłħıŧةىیک", "ddolhitهييك", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}  # noqa: RUF001
ARABIC_ARTICLE = re.compile(r"\b[وبفك]?ال(?=\w\w)")
GREEK_OR_CYRILLIC = re.compile("[\u0370-\u052f]{4,}")
FILLER = frozenset(
    re.findall(
        r"\w+",
        """a about am an and any anything are as at be been but by can could d did do does for from
        had has have he her him his how i if in into is it its ll m me my of on or our owner re s
        shall she should so t than that the their them there these they this those to us ve was we
        were what when where which who whom whose why with would you your""",
    )
)


@lru_cache(maxsize=8192)
def _plain(character: str) -> str:
    """What stands for a character that is not ASCII."""
    apart = re.sub(OPTIONAL, "", unicodedata.normalize("NFKD", character).casefold())
    return "".join(
        PLAIN.get(c) or (str(int(c)) if c.isdecimal() else c)
        if unicodedata.category(c)[0] in "LMN"
        else " "
        for c in unicodedata.normalize("NFC", apart)
    )


def _fold(text: str) -> str:
    """Lower case and without accents, with a space for all that is no part of a word."""
    if not text.isascii():
        composed = unicodedata.normalize("NFC", text)
        text = ARABIC_ARTICLE.sub("", "".join(c if c < "\x80" else _plain(c) for c in composed))
    return re.sub(r"[\x00-/:-@\[-`{-\x7f]+", " ", text).lower()


def words(text: str) -> str:
    """With one space between them. In a script without spaces each character is a word."""
    return " ".join(re.findall(f"[{UNSPACED}]|[^ {UNSPACED}]+", _fold(text)))


def terms(query: str) -> dict[str, float]:
    """FTS5 phrases, each with how much of a word it is. Folding leaves no syntax in them."""
    found: dict[str, float] = {}
    for run, word in re.findall(f"([{UNSPACED}]+)|([^ {UNSPACED}]+)", _fold(query)):
        if run:
            found |= _pieces(run)
        elif GREEK_OR_CYRILLIC.fullmatch(word):
            stem = word[:-2] if len(word) > 5 else word[:-1]
            found[f'"{stem}"*'] = 1  # Whatever its ending.
        elif word not in FILLER:
            found[f'"{word}"'] = 1
    if not found and (phrase := " ".join(words(query).split()[:6])):
        return {f'"{phrase}"': 1}  # "The Who"
    return dict(islice(found.items(), TERMS))


def _pieces(run: str) -> dict[str, float]:
    """Each two neighbours may be a word, and so may one Han character."""
    pairs = [" ".join(pair) for pair in pairwise(run)] or [run]
    singles = {f'"{character}"': 0.25 for character in re.findall(f"[{HAN}]", run)}
    return singles | {f'"{pair}"': 0.5 for pair in pairs}
