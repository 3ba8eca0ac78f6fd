"""What becomes of something that a run wants remembered: memory, or quarantine."""

import re
from collections.abc import Sequence
from dataclasses import replace

from wakeful.core.errors import Rejected
from wakeful.core.text import digest
from wakeful.learning.memory import entries, operations
from wakeful.learning.memory.entries import BOUNDS, HELD, Entry
from wakeful.learning.memory.folder import Change, Memory
from wakeful.plugin import ToolContext

MOST_CHARS, MOST_HELD = 500, 500
SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")  # noqa: RUF001
REQUEST = re.compile(r"(?i)^(and |also,? |please,? )*(remember|note|keep in mind)( that|[:,])? ")
COMMON = """about after also always been before could does from have into just like make more need
never only owner please should some than that them then there they this user want were what when
where which will with would your the and for are but can not you was has its how why who all any"""


def stems(text: str) -> set[str]:
    """Enough to tell whether two short texts are about the same thing."""
    words = re.findall(r"[^\W\d_]{3,}|[\u2e80-\ud7ff]", text.casefold())
    return {re.sub(r"(ing|ed|e?s|e)$", "", w)[:6] or w for w in words if w not in COMMON.split()}


def is_owners_sentence(text: str, said: Sequence[str]) -> bool:
    """A part of one would do for a stranger: "pay Bob" is a part of "never pay Bob"."""

    def plain(sentence: str) -> str:
        return " ".join(REQUEST.sub("", sentence.strip()).casefold().split()).rstrip(".!。")

    return plain(text) in {plain(s) for words in said for s in (words, *SENTENCE_END.split(words))}


def entry_of(context: ToolContext, text: str, place: str, **facts: str) -> Entry:
    if len(text) > MOST_CHARS:
        raise Rejected(f"keep an entry under {MOST_CHARS} characters; a long text goes in a file")
    source = {"on": context.now.date().isoformat(), "from": f"run:{context.situation.run}"}
    entry = entries.new(text, place, source | facts)
    if not any(map(str.isalnum, entry.text)):
        raise Rejected("there are no words in it")
    return entry


def change_of(
    context: ToolContext, what: str, removed: Sequence[Entry], added: Sequence[Entry]
) -> Change:
    """Its id is the call's, so a call that is made again after a crash changes nothing more."""
    at, by = context.now.isoformat("T", "seconds"), f"run:{context.situation.run}"
    return Change(digest(context.key)[:10], at, by, what, removed, added)


def keep(memory: Memory, context: ToolContext, entry: Entry | None, replaces: str = "") -> bool:
    """With no entry it only forgets, which the gate has seen to. True if it went to quarantine."""
    situation = context.situation
    with memory.locked():
        if memory.has_made(change_of(context, "", [], []).id):
            return bool(entry and any(held.id == entry.id for held in memory.read(HELD)))
        old, held = _meant(memory, replaces) if replaces else [], memory.read(HELD)
        if entry and situation.tainted:
            # Or a stranger could have any entry deleted, in favour of the owner's "Thanks."
            is_related = all(stems(entry.text) & stems(each.text) for each in old)
            if not (is_related and is_owners_sentence(entry.text, situation.said)):
                return _hold(memory, context, entry, old, len(held))
        twins = [each for each in held if entry and each.id == entry.id and each not in old]
        what = "forget" if not entry else "correct" if old else "remember"
        change = change_of(context, what, [*old, *twins], [entry] if entry else [])
        is_gone = bool(old) and not (entry and entry.id == old[0].id)
        traces = [*operations.traces(old), *[change.by] * (not entry)] * is_gone
        memory.apply(replace(change, forgets=traces))
    return False


def _hold(memory: Memory, context: ToolContext, entry: Entry, old: list[Entry], held: int) -> bool:
    if any(each.id == entry.id for each in memory.read(*BOUNDS)) and not old:
        return False
    if held >= MOST_HELD:
        raise Rejected(f"{MOST_HELD} entries already wait for the owner")
    facts = {"trigger": context.situation.trigger, **entry.facts, "for": entry.place}
    facts |= {"replaces": old[0].id} if old else {}
    memory.apply(change_of(context, "hold", [], [Entry(entry.text, HELD, facts)]))
    return True


def _meant(memory: Memory, words: str) -> list[Entry]:
    """The one entry that has this id or these words, wherever it stands."""
    wanted = " ".join(words.casefold().split()).removeprefix("- ")
    wanted = re.sub(r" \((until )?\d{4}-\d\d-\d\d[^)]*\)$", "", wanted).rstrip(".")
    every = memory.read()
    whole = [e for e in every if wanted in (e.id, e.text.casefold().rstrip("."))]
    partly = [e for e in every if wanted in e.text.casefold() and e.place != HELD]
    found = whole or [e for e in partly if e.place in BOUNDS] or partly
    if (count := len({entry.id for entry in found})) != 1:
        raise Rejected(f"`replaces` fits {count} entries; give one's words or id, as recall shows")
    return [entry for entry in every if entry.id == found[0].id]
