"""Runs a list of checks, and prints a line for each."""

import os
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any


def run_checks(checks: Sequence[Callable[[Any], None]], subject: Callable[[], AbstractContextManager[Any]]) -> int:
    """Gives each check a subject of its own, and returns the exit code."""
    # Neither tracing nor another key may be picked up from the environment.
    for variable in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_", "LANGGRAPH_"))]:
        del os.environ[variable]
    signal.alarm(180)
    failed = 0
    for check in checks:
        try:
            with subject() as given:
                check(given)
        except Exception:  # noqa: BLE001
            failed += 1
            print(f"FAIL {check.__name__}\n{traceback.format_exc()}")
        else:
            print(f"ok   {check.__name__}")
    print(f"{len(checks) - failed} passed, {failed} failed")
    return 1 if failed else 0
