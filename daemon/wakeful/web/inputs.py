"""Reads a request's body or query into a model, or says what is wrong with it."""

from typing import Annotated, TypeVar

from aiohttp import web
from pydantic import Field, StringConstraints, ValidationError

from wakeful.core.conversation import Json
from wakeful.core.errors import Rejected
from wakeful.core.settings import Settings
from wakeful.plugin import parse_json

S = TypeVar("S", bound=Settings)
Words = Annotated[str, StringConstraints(pattern=r"\S")]
Limit = Annotated[int, Field(ge=0, le=100_000)]
Position = Annotated[int, Field(ge=0, lt=2**63)]


class Following(Settings):
    after: Position = 0
    wait: Annotated[float, Field(ge=0, le=60)] = 0


def parse(model: type[S], data: Json) -> S:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc'])) or 'body'}: {e['msg']}" for e in error.errors())
        raise Rejected("; ".join(faults)) from error


async def body(request: web.Request, model: type[S]) -> S:
    try:
        return parse(model, parse_json(await request.read() or b"{}"))
    except ValueError as error:
        raise Rejected(f"the body is {error}") from error


def query(request: web.Request, model: type[S]) -> S:
    return parse(model, {key: value for key, value in request.query.items() if value})
