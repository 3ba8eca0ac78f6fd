"""Run inside the sandbox, by its Python: calls a skill's tool, or runs the tool's test."""

import inspect
import json
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

BAD_ARGUMENTS = 2


def _settled(value: Any) -> Any:
    return import_module("asyncio").run(value) if inspect.iscoroutine(value) else value


def call(tool: Any, arguments: dict[str, Any]) -> None:
    try:
        value = _settled(tool.run(**arguments))
    except ValueError as error:
        if type(error) is not ValueError:  # such as a file that no longer parses
            raise
        print(error, file=sys.stderr)
        sys.exit(BAD_ARGUMENTS)
    if value is not None:
        print(value if isinstance(value, str) else json.dumps(value, default=str))


def check_fit(run: Any, schema: dict[str, Any]) -> None:
    """A test calls run as it likes, so it can pass where a call that follows the schema fails."""
    if not inspect.isfunction(run):
        return
    signature = inspect.signature(run, follow_wrapped=False)
    required = schema.get("required", [])
    for names in (required, [*required, *schema.get("properties", {})]):
        try:
            signature.bind(**dict.fromkeys(names))
        except TypeError as error:
            sys.exit(
                f"The parameters do not fit run{signature}: {error}. It must take each property "
                'by name, and have a default for whatever is not "required".'
            )


def test(tool: Any, path: Path) -> None:
    """Tests in pytest's or unittest's style would pass unrun if the file were only executed."""
    import unittest

    real = tool.run
    calls: list[None] = []

    def counted(*args: Any, **kwargs: Any) -> Any:
        calls.append(None)
        return real(*args, **kwargs)

    tool.run = counted
    sys.modules["__main__"] = ModuleType("__main__")
    names = vars(sys.modules["__main__"])
    try:
        names["__file__"] = str(path)
        exec(compile(path.read_bytes(), path, "exec"), names)
    except SystemExit as ended:
        if ended.code:
            raise
    for name, value in [*names.items()]:
        if name.startswith("test") and inspect.isfunction(value):
            _settled(value())
        elif isinstance(value, type) and issubclass(value, unittest.TestCase):
            unittest.defaultTestLoader.loadTestsFromTestCase(value).debug()
        elif isinstance(value, type) and name.startswith("Test"):
            for method in (each for each in dir(value) if each.startswith("test")):
                _settled(getattr(value(), method)())
    if not calls:
        sys.exit("The test never called run. Use `from tool import run`.")


if __name__ == "__main__":
    here, (action, module) = Path(__file__).parent, sys.argv[1:]
    del sys.argv[1:]
    sys.path.insert(0, str(folder := here / "skills" / module))
    try:
        sys.modules["tool"] = import_module(f"skills.{module}.tool")
    except SystemExit:
        sys.exit("tool.py exits when it is imported. It should only define run.")
    if action == "test":
        check_fit(sys.modules["tool"].run, json.loads((folder / "tool.json").read_bytes()))
        test(sys.modules["tool"], folder / "test_tool.py")
    else:
        call(sys.modules["tool"], json.loads((here / "arguments.json").read_bytes()))
