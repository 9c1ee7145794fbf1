"""The loop of every comparison: fit each candidate, and record its result or why it has none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from regcli.core import progress
from regcli.core.errors import RegcliError


@dataclass(frozen=True)
class Success[Candidate, Result]:
    candidate: Candidate
    result: Result


@dataclass(frozen=True)
class Failure[Candidate]:
    candidate: Candidate
    error: RegcliError


def attempt_each[Candidate, Result](
    candidates: Sequence[Candidate],
    fit: Callable[[Candidate], Result],
    tolerated: tuple[type[RegcliError], ...],
    task: str | None = None,
) -> list[Success[Candidate, Result] | Failure[Candidate]]:
    """Fit the candidates in order. A `tolerated` error fails one of them, and any other ends the comparison.

    `task` labels the progress bar, if there is to be one.
    """
    attempts: list[Success[Candidate, Result] | Failure[Candidate]] = []
    for candidate in progress.track(candidates, task) if task else candidates:
        try:
            attempts.append(Success(candidate, fit(candidate)))
        except tolerated as error:
            # The traceback would keep the failed fit's arrays in memory.
            attempts.append(Failure(candidate, error.with_traceback(None)))
    return attempts
