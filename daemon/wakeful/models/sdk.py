"""Imports the Anthropic SDK's client without the types that it never uses: half its cost.

Its packages import all that they hold. Here each is put in place without that, and fetches a type
from the module of the same name. Asked for anything else, it imports everything after all, so
`import anthropic` in a tool of the owner's works as ever.
"""

import os
import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType

__all__ = ["APIConnectionError", "APIStatusError", "AsyncAnthropic", "AsyncStream", "omit"]
PACKAGES = ("anthropic", "anthropic.types", "anthropic.types.beta", "anthropic.types.shared")


def _attribute(package: ModuleType, homes: dict[str, str], name: str) -> object:
    if home := homes.get(name.lower().replace("_", "")):
        module = import_module(f"{package.__name__}.{home}")
        if name == home or hasattr(module, name):
            return module if name == home else getattr(module, name)
    del package.__getattr__
    assert package.__spec__ and package.__spec__.loader
    package.__spec__.loader.exec_module(package)
    return getattr(package, name)


def _put_off_types() -> None:
    for name in PACKAGES if PACKAGES[0] not in sys.modules else ():
        if spec := find_spec(name):
            package = sys.modules[name] = module_from_spec(spec)
            files = (file.removesuffix(".py") for file in os.listdir(package.__path__[0]))  # noqa: PTH208
            homes = {file.replace("_", ""): file for file in files if file[:2] != "__"}
            vars(package)["__getattr__"] = partial(_attribute, package, homes)


_put_off_types()

from anthropic._client import AsyncAnthropic  # noqa: E402
from anthropic._exceptions import APIConnectionError, APIStatusError  # noqa: E402
from anthropic._streaming import AsyncStream  # noqa: E402
from anthropic._types import omit  # noqa: E402
