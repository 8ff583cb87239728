"""Holds the state that `ping` and `step` share with the thread that reports for them."""

from concurrent.futures import Future
from dataclasses import dataclass, field

from .output_relay import OutputRelay
from .wrapped_command import Ending

RUN_VARIABLE_PREFIX = "DUELINE_RUN_"
# `ping` starts its command before it knows the run's id, so the id follows in the file that this names.
RUN_ID_FILE_VARIABLE = "DUELINE_RUN_ID_FILE"


@dataclass
class Job:
    start_time: float | None  # None when there is no command, and only a success to report
    relay: OutputRelay | None = None  # None when no output is kept
    ended: Future[Ending] = field(default_factory=Future)
    # The reporter keeps the rest true at every moment, since it may be abandoned at any.
    is_queued: bool = False
    is_refused: bool = False
    run_id: str | None = None
    problem: str | None = "the broker did not answer in time"
    output_problem: str | None = None
    is_output_refused: bool = False
