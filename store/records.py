"""The msgpack records inside rows."""

from operator import itemgetter

import msgspec
from msgspec.structs import astuple, fields

from ..messages.definition import Definition
from ..rules.cluster.backlog import ShardMetadata
from ..rules.history import HistoryRecord
from ..rules.runs.model import Revision, Run, ScheduleRecord, Try
from ..rules.sla.model import DeadlineRecord, StoredViolation
from ..rules.windows import WindowRevision

pack = msgspec.msgpack.encode
unpack_schedule = msgspec.msgpack.Decoder(ScheduleRecord).decode
unpack_definition = msgspec.msgpack.Decoder(Definition).decode
unpack_metadata = msgspec.msgpack.Decoder(ShardMetadata).decode
unpack_revision = msgspec.msgpack.Decoder(Revision).decode
unpack_deadline_record = msgspec.msgpack.Decoder(DeadlineRecord).decode
unpack_history = msgspec.msgpack.Decoder(HistoryRecord).decode
unpack_violation = msgspec.msgpack.Decoder(StoredViolation).decode
unpack_window_revision = msgspec.msgpack.Decoder(WindowRevision).decode

# A run and its current try are stored as one flat array, in this order. Only append to it.
_RUN_LAYOUT = """
    run_id nominal_time suffix actual_time desired_time previous_nominal_time buffered_time policy state
    attempt try_number definition_revision expires_at dispatch_time resend_time wake_time sent_time counted
    start_time close_time completion_time result error worker announced claim grant_time heard_time reason
    cause blocked_by was_deferred count last_nominal_time blocked_from blocked_until publish_error
    backing_off progress progress_time stop stop_time stop_sent_time probe_time backfill_position input
    earlier_tries alive_time steps first_dispatch_time generated_time was_held_back heartbeat_time claim_time
    waiting_for waited_for graph by pool_request repair upstream_wait handed_back claims_ahead
""".split()  # noqa: SIM905
_RUN_FIELDS = {field.name: field for field in fields(Run)}
_TRY_FIELDS = {"try_number" if field.name == "number" else field.name: field for field in fields(Try)}
_FIELDS = _RUN_FIELDS | _TRY_FIELDS
_FlatRun = msgspec.defstruct(
    "Run",
    [
        (name, field.type, field.default_factory() if callable(field.default_factory) else field.default)
        for name, field in zip(_RUN_LAYOUT, itemgetter(*_RUN_LAYOUT)(_FIELDS), strict=True)
    ],
    array_like=True,
    gc=False,
)
_decode_run = msgspec.msgpack.Decoder(_FlatRun).decode
_PATHS = [f"try_.{_FIELDS[name].name}" if name in _TRY_FIELDS else f"run.{name}" for name in _RUN_LAYOUT]
# Compiled, since it runs for every write of a run and `attrgetter` takes several times as long.
_in_stored_order = eval(f"lambda run, try_: ({', '.join(_PATHS)})")
_values_of_try = itemgetter(*map(_RUN_LAYOUT.index, _TRY_FIELDS))
_values_of_run = itemgetter(*map(_RUN_LAYOUT.index, list(_RUN_FIELDS)[:-1]))  # the last is `current_try`


def pack_run(run: Run) -> bytes:
    return pack(_in_stored_order(run, run.current_try))


def unpack_run(record: bytes) -> Run:
    values = astuple(_decode_run(record))
    run = Run(*_values_of_run(values))
    run.current_try = Try(*_values_of_try(values))
    return run
