"""The times that govern a start's way from the generator to the broker, and how they depend on each other.

A time that follows from others is computed here. tests/actors/invoker/test_timing.py checks the other bounds.
Two belong to the rules: ANSWER_SECONDS, after which an unconfirmed start is sent again, and UNPROVEN_SECONDS.
"""

from ...rules.runs.dispatch import ANSWER_SECONDS
from ...rules.runs.timers import UNPROVEN_SECONDS

# The generator reads the store this often, and loads what is due within the horizon.
SWEEP_SECONDS = 5.0
HORIZON_SECONDS = 15.0
# It sends due times this far ahead, so that the invoker prepares a burst before its instant.
# A sweep must have loaded them by then: LEAD + SWEEP <= HORIZON.
LEAD_SECONDS = 8.0
# It makes their transitions this far ahead. One that comes later is of a schedule that leaves no idle time.
PREPARE_SECONDS = 1.25
# The invoker reports a change to a schedule that is due this soon. Sweeps find the others in time.
REPORT_CHANGES_SECONDS = 2 * HORIZON_SECONDS
# It keeps an idle schedule in memory if that is due this soon.
KEEP_CACHED_SECONDS = 4 * HORIZON_SECONDS
# It begins a timer's turn this early, which is enough to commit a few starts by their instant.
HEAD_START_SECONDS = 0.005

# A shard that has just been taken starts nothing until a marker is back, or for this long.
MAX_SETTLING_SECONDS = 10.0
# Orders that its last owner left on their way then get this long to be answered.
RESEND_AFTER_TAKEOVER_SECONDS = 1.0
# A publish fails before its order is taken for lost, so that the ledger names the broker.
PUBLISH_TIMEOUT_SECONDS = ANSWER_SECONDS - 2.0
# While the barrier is stuck, the invoker looks this often for starts that can go without its proof.
UNPROVEN_SWEEP_SECONDS = UNPROVEN_SECONDS / 2
# The monitor waits this long for a proof. An alarm is promised within 10 s while events are backed up.
MAX_ALARM_WAIT_SECONDS = 8.0

# A marker passes a burst at this age, so that the commands before it are applied before the shard settles.
MAX_MARKER_AGE_SECONDS = MAX_SETTLING_SECONDS - 2.0
# Confirms and completions wait this long behind a burst. Without the barrier's proof a start is sent again
# after ANSWER + UNPROVEN, so its confirm must not wait that long.
MAX_EVENT_WAIT_SECONDS = ANSWER_SECONDS + UNPROVEN_SECONDS / 2
# In a burst that is expected to last longer, confirms, completions and resends all wait for its end.
# The pace is a generous guess.
SECONDS_A_START = 0.0003
MAX_BURST_SECONDS = 30.0
# The generator's own guess, so that it does not take the tail of a burst for lost. It adds one SWEEP.
GENERATOR_SECONDS_A_START = 0.0002
GENERATOR_MAX_BURST_SECONDS = 60.0

# Lists of this many confirms or completions are put off while claims are coming.
LONG_LIST_ITEMS = 16
# Completions go on when no claims follow an answer within this time, since starts may wait for them.
CLAIMS_GAP_SECONDS = 0.06
# They go in parts this far apart, which is about as fast as the invoker applies them.
PART_GAP_SECONDS = 0.02
# Confirms wait out longer gaps, such as those between the long turns of a burst.
CONFIRMS_GAP_SECONDS = 0.25
# Neither waits for longer, so that no start is taken to be unanswered.
MAX_PUT_OFF_SECONDS = ANSWER_SECONDS / 2

# A timer stays due while its schedule fails or waits as bulk work. These keep the invoker from spinning.
PAUSE_AFTER_FAULT_SECONDS = 1.0
PAUSE_DURING_BULK_SECONDS = 0.1
