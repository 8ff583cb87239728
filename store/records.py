"""The msgpack records inside rows."""

import msgspec

from ..messages.definition import Definition
from ..rules.cluster.backlog import ShardMetadata
from ..rules.runs.model import Revision, Run, ScheduleRecord
from ..rules.sla.model import DeadlineRecord, StoredViolation

pack = msgspec.msgpack.encode
unpack_run = msgspec.msgpack.Decoder(Run).decode
unpack_schedule = msgspec.msgpack.Decoder(ScheduleRecord).decode
unpack_definition = msgspec.msgpack.Decoder(Definition).decode
unpack_metadata = msgspec.msgpack.Decoder(ShardMetadata).decode
unpack_revision = msgspec.msgpack.Decoder(Revision).decode
unpack_deadline_record = msgspec.msgpack.Decoder(DeadlineRecord).decode
unpack_violation = msgspec.msgpack.Decoder(StoredViolation).decode
