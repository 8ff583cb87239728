"""The bounds that the timing constants set each other."""

from dueline.actors.invoker import timing
from dueline.rules.runs.dispatch import ANSWER_SECONDS
from dueline.rules.runs.timers import UNPROVEN_SECONDS


def test_a_sweep_loads_a_due_time_before_it_is_to_be_sent():
    assert timing.LEAD_SECONDS + timing.SWEEP_SECONDS <= timing.HORIZON_SECONDS


def test_a_due_time_reaches_the_invoker_before_its_turn_begins():
    assert timing.HEAD_START_SECONDS < timing.PREPARE_SECONDS < timing.LEAD_SECONDS


def test_a_marker_passes_a_burst_before_its_shard_settles_without_it():
    assert 0 < timing.MAX_MARKER_AGE_SECONDS < timing.MAX_SETTLING_SECONDS


def test_a_marker_passes_a_burst_before_starts_are_sent_again_without_its_proof():
    assert timing.MAX_MARKER_AGE_SECONDS < UNPROVEN_SECONDS


def test_a_publish_fails_before_its_order_is_taken_for_lost():
    assert 0 < timing.PUBLISH_TIMEOUT_SECONDS < ANSWER_SECONDS


def test_a_takeover_sends_a_lost_start_again_sooner_than_its_timer_would():
    assert timing.RESEND_AFTER_TAKEOVER_SECONDS < ANSWER_SECONDS


def test_a_confirm_passes_a_burst_before_its_start_is_sent_again():
    assert timing.MAX_EVENT_WAIT_SECONDS < ANSWER_SECONDS + UNPROVEN_SECONDS


def test_the_generator_allows_for_a_burst_as_long_as_the_invoker_does():
    assert timing.MAX_BURST_SECONDS <= timing.GENERATOR_MAX_BURST_SECONDS


def test_what_is_put_off_for_claims_still_passes_a_burst_in_time():
    assert min(ANSWER_SECONDS, timing.MAX_EVENT_WAIT_SECONDS) > timing.MAX_PUT_OFF_SECONDS
