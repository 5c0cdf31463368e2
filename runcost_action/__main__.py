"""Starts the `run-cost` command."""

import gc
import sys
from importlib import import_module


def main() -> int:
    """Starts 9 ms sooner without the collector, and without typing_extensions, which msgspec imports if it can."""
    gc.disable()
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        import_module("msgspec")
        del sys.modules["typing_extensions"]

    from runcost_action.app import cli

    return cli.main()


if __name__ == "__main__":
    raise SystemExit(main())
