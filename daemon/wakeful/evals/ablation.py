"""Takes one part of the context out of a request, to show what that part is worth."""

from collections.abc import Callable
from dataclasses import replace

from wakeful.core.conversation import Json, ModelTurn, Request, Turn, UserTurn

WITHHELD = "(The result is not shown.)"


def _tools(request: Request) -> Request:
    return replace(request, tools=[])


def _results(request: Request) -> Request:
    def blanked(turn: Turn) -> Turn:
        if isinstance(turn, ModelTurn):
            return turn
        seen = [replace(o, text=WITHHELD, is_error=False, media=()) for o in turn.observations]
        return replace(turn, observations=seen)

    return replace(request, turns=[*map(blanked, request.turns)])


def _history(request: Request) -> Request:
    """What it was told, and its latest step. Signed thinking does not outlive such an edit."""
    steps = [at for at, turn in enumerate(request.turns) if isinstance(turn, ModelTurn)]
    if len(steps) < 2:
        return request
    told = [turn for turn in request.turns[: steps[-1]] if isinstance(turn, UserTurn)]
    task = UserTurn([], [text for turn in told for text in turn.texts], told[0].status)
    return _reasoning(replace(request, turns=[task, *request.turns[steps[-1] :]]))


def _reasoning(request: Request) -> Request:
    def is_thought(name: str) -> bool:
        return "thinking" in name or "reasoning" in name

    def bare(wire: Json) -> Json:
        if isinstance(wire, dict):
            return {key: value for key, value in wire.items() if not is_thought(key)}
        return [block for block in wire if not is_thought(block.get("type", ""))]

    turns = [
        replace(t, wire=bare(t.wire)) if isinstance(t, ModelTurn) else t for t in request.turns
    ]
    return replace(request, turns=turns)


WITHOUT: dict[str, Callable[[Request], Request]] = {
    "tools": _tools,
    "results": _results,
    "history": _history,
    "reasoning": _reasoning,
}
