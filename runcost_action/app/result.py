"""How a run of the action or the CLI ended, and the one place that turns that into warnings and an exit status."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct

from runcost_action.count.budget import Verdict
from runcost_action.errors import RunCostError
from runcost_action.render.verdict import budget_lines
from runcost_action.report import Totals

logger = logging.getLogger(__name__)

Status = Literal["updated", "unchanged", "skipped", "dry-run", "failed"]
OVER_BUDGET = 3


class Result(Struct, kw_only=True):
    """Filled in as the work goes on, so that a failure keeps whatever came before it."""

    status: Status = "failed"
    total: Totals | None = None
    verdict: Verdict | None = None
    pr_url: str = ""
    error: RunCostError | None = None
    held: object = None  # What was read: see `short_lived`.

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except RunCostError as error:
            self.error = error
        except BrokenPipeError:
            raise
        except ImportError as error:  # The action installs some libraries only when they are first needed.
            self.error = RunCostError(str(error), "" if hasattr(error, "remedy") else "Install run-cost again.")
        except OSError as error:
            self.error = RunCostError(f"A file could not be used: {error}.", "Check the path and the free disk space.")
        except Exception as error:
            logger.debug("The unexpected error came from here.", exc_info=True)
            cause = f"run-cost met an unexpected error ({type(error).__name__}: {error})."
            self.error = RunCostError(cause, "Please report it, with the log of a run that sets RUNNER_DEBUG=1.")

    def conclude(self, fail_on: str) -> int:
        """Log what went wrong, and give the exit status."""
        errors = [error for error in (self.error, self.verdict and self.verdict.mistake) if error]
        for error in errors:
            logger.error("%s", error)
        if self.verdict and self.verdict.standing == "over":
            logger.warning("%s", *budget_lines(self.verdict))
            if fail_on in ("budget", "any"):
                return OVER_BUDGET
        return errors[0].exit_status if errors and fail_on in ("error", "any") else 0


@contextmanager
def short_lived() -> Iterator[Result]:
    """For a process that ends with its work. Collecting and freeing every response would only waste time."""
    gc.disable()
    yield (result := Result())
    result.held = [result, result.held]  # A frozen cycle is left to the operating system.
    gc.freeze()
