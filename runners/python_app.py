"""Imports the worker that `dueline worker MODULE:APP` names."""

import importlib
import os
import sys

from ..messages.errors import Refusal, quoted
from ..sdk import Worker


def import_worker(module_name: str, attribute: str) -> Worker:
    sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        # When the app is there and one of its own imports is not, its author needs the traceback.
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        hint = '; leave out ".py"' if module_name.endswith(".py") else ""
        raise Refusal(f"there is no module {quoted(module_name)} here or on the path{hint}") from None
    app = getattr(module, attribute, None)
    if isinstance(app, Worker):
        return app
    others = [f"{module_name}:{name}" for name, value in vars(module).items() if isinstance(value, Worker)]
    hint = f"; did you mean {others[0]}?" if others else ""
    raise Refusal(f"{module_name}:{attribute}: is not a dueline.sdk.Worker{hint}")
