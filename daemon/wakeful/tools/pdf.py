"""Reads a PDF, with pypdf. It blocks, so call it in a thread."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from wakeful.core.errors import Rejected
from wakeful.core.text import describe

if TYPE_CHECKING:
    from pypdf import PdfReader

MOST_CHARS, MOST_PAGES = 2_000_000, 2000
ALL = slice(0, None)


@contextmanager
def opened(content: bytes) -> Iterator["PdfReader"]:
    try:
        from pypdf import PdfReader
    except ImportError as error:
        raise Rejected(
            "reading a PDF needs an extra: run `pip install -e '.[pages]'` in wakeful's folder"
        ) from error
    try:
        yield PdfReader(io.BytesIO(content))
    except Exception as error:  # pypdf meets a damaged file with errors of every kind
        raise Rejected(f"the PDF is damaged or locked: {describe(error)}") from error


def pdf_text(content: bytes, wanted: slice = ALL) -> str:
    """Raises Rejected if it cannot be read."""
    texts, size = [], 0
    with opened(content) as pdf:
        for number, page in enumerate(pdf.pages[wanted], wanted.start + 1):
            if size > MOST_CHARS or number > wanted.start + MOST_PAGES:
                texts.append(f"[The pages from {number} on were not read.]")
                break
            if text := page.extract_text().strip():
                texts.append(f"[Page {number}]\n{text}")
                size += len(text)
        none = f"[No text was found. The PDF may be a scan. Its last page is {len(pdf.pages)}.]"
    return "\n\n".join(texts) or none
