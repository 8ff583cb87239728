"""/metrics accounts for what did not run, in agreement with the ledger."""

import time

from tests.system.end_to_end.helpers import runs_in, stay_down


def total(runs, **fields):
    return sum(run["count"] for run in runs if fields.items() <= run.items())


def test_skips_are_counted_by_policy_and_namespace(node, client):
    policies = ("skip", "buffer_one", "buffer_all")
    for policy in policies:
        client.command("put_schedule", policy, namespace="shop", definition={"overlap": policy})
        client.ask([{"type": "trigger", "namespace": "shop", "schedule": policy}] * 4)

    def skipped(policy):
        label = f"SCHEDULE_OVERLAP_POLICY_{policy.upper()}"
        labels = {"namespace": "shop", "scheduler_backend": "v2", "schedule_overlap_policy": label}
        return node.metric("schedule_overlap_skipped_total", **labels)

    assert [skipped(policy) for policy in policies] == [3, 2, 0]
    assert [total(client.ledger(p, namespace="shop"), reason="overlap") for p in policies] == [3, 2, 0]
    assert node.metric("schedule_runs_total", state="skipped", reason="overlap") == 5
    client.until(lambda: node.metric("schedule_action_success_total") == 3)
    assert node.metric("schedule_missed_catchup_window_total") == 0
    # Triggers have no due time to be late for.
    assert node.metric("schedule_action_delay_count") == 0


def test_the_wait_of_a_deferred_start_is_in_its_end_to_end_delay_only(node, client):
    client.put("report", every="1s", overlap="buffer_all", remaining_actions=2)
    starts = client.starts()
    first = starts.take()
    client.claim(first, "mine")
    runs_in(client, "report", "deferred", at_least=2)
    client.complete(first)
    client.complete(starts.take())

    client.until(lambda: node.metric("schedule_action_success_total") == 2)
    for timer in ("action_delay", "action_e2e_delay", "callback_latency"):
        assert node.metric(f"schedule_{timer}_count") == 2, timer
    assert node.metric("schedule_pickup_latency_count") == 1
    assert node.metric("schedule_generate_latency_count") >= 1
    # It was held until the time after its own had come.
    assert node.metric("schedule_action_e2e_delay_sum") - node.metric("schedule_action_delay_sum") >= 1


def test_misses_say_whether_the_scheduler_or_a_run_was_in_the_way(node, client):
    notices = client.notices("run.missed.#")
    client.put("held-up", overlap="buffer_all")
    client.command("trigger", "held-up")
    client.put("held-up", at=int(time.time()), overlap="buffer_all", catchup_window="10s")
    runs_in(client, "held-up", "deferred")
    client.put("slept-through", every="1s", overlap="allow_all", catchup_window="10s")

    stay_down(client, node, 12)
    [expired] = runs_in(client, "held-up", "missed")
    assert (expired["reason"], expired["cause"]) == ("buffer_expired", "no_worker")
    slept = runs_in(client, "slept-through", "missed")[0]
    assert (slept["reason"], slept["cause"]) == ("not_buffered", "scheduler_delay")
    client.command("pause", "slept-through")

    def missed(**labels):
        return node.metric("schedule_missed_catchup_window_total", **labels)

    not_buffered = total(client.ledger("slept-through"), reason="not_buffered")
    assert not_buffered >= 1
    client.until(lambda: missed(reason="not_buffered") == not_buffered)
    assert missed(reason="buffer_expired", action_running="true") == 1
    assert client.describe("held-up")["info"]["missed_catchup_window"] == 1
    assert notices.take(run_id=expired["run_id"])["reason"] == "buffer_expired"
