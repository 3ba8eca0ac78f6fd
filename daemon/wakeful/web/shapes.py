"""For the OpenAPI description: the documents whose fields other programs may rely on."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from wakeful.core.conversation import Json
from wakeful.core.events import Status
from wakeful.core.journal import QuestionKind
from wakeful.core.messages import MessageKind


class Error(BaseModel):
    error: str


class Receipt(BaseModel):
    status: Status


class Run(BaseModel):
    id: str
    trigger: str
    agent: str
    thread: str | None
    parent: str | None
    status: Literal["queued", "running", "waiting", "done", "failed", "stopped"]
    waits_for: str | None
    result: str | None
    model_calls: int
    usd: float
    created_at: datetime


class Question(BaseModel):
    id: str
    run: str
    kind: QuestionKind
    text: str
    tool: str | None
    args: Json
    options: list[str]
    expires_at: datetime | None


class Entry(BaseModel, extra="allow"):
    """Its further fields depend on its type."""

    n: int
    at: datetime | float
    type: str


class RunWithJournal(Run):
    questions: list[Question]
    journal: list[Entry]


class Message(BaseModel):
    id: str
    run: str | None
    kind: MessageKind
    text: str
    question: str | None
    created_at: datetime
    channels: dict[str, Literal["pending", "sent", "failed", "dropped"]]


ANSWERS: dict[str, tuple[int, object]] = {
    "POST /hooks/{name}": (202, Receipt),
    "POST /api/triggers/{name}/fire": (202, Receipt),
    "GET /api/runs": (200, list[Run]),
    "GET /api/runs/{id}": (200, RunWithJournal),
    "GET /api/questions": (200, list[Question]),
    "GET /api/messages": (200, list[Message]),
}
_ANSWER = {"type": "object", "properties": {"answer": {"type": "string"}}}
# Those that no model reads.
RAW_BODIES: dict[str, Json] = {
    "POST /hooks/{name}": {"application/json": {}, "*/*": {}},
    "POST /channels/{name}": {"*/*": {}},
    "POST /q/{id}/{signature}": {"application/x-www-form-urlencoded": {"schema": _ANSWER}},
}
