"""Libraries that only some commands need."""

import importlib.util

from octavo.core.errors import OctavoError


def require(extra: str, *modules: str) -> None:
    """Name the extra that holds these modules, where one is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            remedy = f'pip install ".[{extra}]", with Octavo\'s folder or wheel for the dot'
            raise OctavoError(f"{module} is missing; {remedy}")
