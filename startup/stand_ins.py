"""Empty modules for the packages that our libraries import, but use only for work that run-cost never asks of them.

Leaving these packages out of the locks takes 2 s off a cold start with pip. Most of that went on reading the index's
list of pydantic-core's 16,000 files. The locks fix each library's version, and tests run those versions this way.
"""

import sys
import warnings
from types import ModuleType

# Each package, and the names in it that are read while its library is being imported.
_LEFT_OUT = {
    # genai-prices downloads newer prices with httpx2, and checks them with pydantic.
    "httpx2": [],
    "pydantic": ["ConfigDict", "Discriminator", "Field", "Tag", "TypeAdapter"],
    # PyGithub signs in as a GitHub App with jwt, and encrypts a repository's secrets with nacl.
    "jwt": [],
    "nacl": ["encoding", "public"],
}


class _NotInstalled:
    """Can be declared, as in `TypeAdapter(int)`. Any real use is an AttributeError, never a wrong result."""

    def __init__(self, *arguments: object, **options: object) -> None:
        pass


def add_stand_ins() -> None:
    for package, names in _LEFT_OUT.items():
        module = sys.modules[package] = ModuleType(package)
        for name in names:
            setattr(module, name, _NotInstalled)
    # Without charset-normalizer, requests takes a reply that names no encoding for UTF-8, which JSON always is.
    warnings.filterwarnings("ignore", "Unable to find acceptable character detection dependency")
