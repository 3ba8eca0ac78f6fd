"""The OpenAPI description is valid, has every route, and tells the truth about them."""

import re
from pathlib import Path

import jsonschema
import pytest
from openapi_spec_validator import validate

from tests.rig import HOOK, OPS, SHOP, TOKEN
from tests.standins.model import Use
from wakeful import web

AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def model(other_model):
    return other_model


def declared():
    """Each route that the source of wakeful.web names, without the names of its parameters."""
    source = "".join(file.read_text() for file in Path(web.__file__).parent.glob("*.py"))
    found = re.findall(r'web\.(get|post|put|patch|delete)\(\s*f?"(/[^"]*)"', source)
    return {(method, re.sub(r"\{.*?\}", "*", path)) for method, path in found}


async def test_it_is_valid_and_has_each_route_with_its_true_guard(rig):
    await rig.start()
    described = await rig.api("GET", "openapi.json")

    validate(described)
    operations = {
        (method, re.sub(r"\{.*?\}", "*", path)): operation
        for path, methods in described["paths"].items()
        for method, operation in methods.items()
    }
    assert len(declared() & operations.keys()) > 30
    for method, path in declared() - operations.keys():
        async with rig.http.request(method, rig.url + path, headers=AUTHORIZED) as response:
            assert "404: Not Found" in await response.text(), f"{method} {path} is not described"
    for (method, path), operation in operations.items():
        async with rig.http.request(method, rig.url + path.replace("*", "x.js")) as response:
            assert (response.status == 401) == ("security" not in operation), (method, path)
    answering = operations["post", "/api/questions/*"]
    assert answering["responses"].keys() == {"200", "404", "409", "default"}
    assert answering["requestBody"]["content"]["application/json"]["schema"]["required"] == [
        "answer"
    ]
    assert operations["post", "/api/messages"]["responses"].keys() == {"202", "default"}
    assert {"status", "limit"} < {p["name"] for p in operations["get", "/api/runs"]["parameters"]}


async def test_real_answers_fit_their_schemas(rig, model):
    model.will(Use(("refund", {"order": "A-1"})))
    await rig.start(OPS, HOOK, SHOP)
    await rig.hook()
    id = (await rig.question())["run"]
    described = await rig.api("GET", "openapi.json")

    for path in ("runs", "runs/{id}", "questions", "messages"):
        content = described["paths"][f"/api/{path}"]["get"]["responses"]["200"]["content"]
        schema = content["application/json"]["schema"] | {"components": described["components"]}
        jsonschema.validate(answer := await rig.api("GET", path.format(id=id)), schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate([{}] if isinstance(answer, list) else {}, schema)
        assert answer
