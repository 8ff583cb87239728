from datetime import datetime

from tests.support.world_clock import at


def work(world, until, *, takes=0, reports_after=0, status="succeeded", claims=True, queue="default"):
    """A worker that looks at its queue each second. It leaves what is unfinished at `until` open."""
    running = []
    while True:
        for start in world.take_starts(queue):
            if not claims or world.claim(start):
                running.append((start, world.now + takes))
        for start, end in list(running):
            if world.now >= end + reports_after:
                running.remove((start, end))
                world.complete(start, status, time=end, error=None if status == "succeeded" else "disk full")
            elif claims and world.now % 20 == 0:
                world.heartbeat(start)
        if world.now >= until:
            return
        world.advance(1)


def why(world, time=None, schedule="job", **fields):
    """A number is seconds since the origin."""
    return world.command("why", schedule, time=at(time) if isinstance(time, int) else time, **fields)


def moment(seconds):
    return datetime.fromisoformat(at(seconds))


def doctor(world, schedule=None, **fields):
    return world.command("doctor", schedule, **{"all_codes": True, **fields})


def codes(world, **fields):
    return [finding.code for finding in doctor(world, **fields).findings]


def listed(diagnosis):
    """Each finding's code, severity and fault. The severity of one that is over reads "over"."""
    for finding in diagnosis.findings:
        assert finding.ongoing == (finding.until is None) and (finding.ongoing or finding.severity == "info")
    return [(f.code, f.severity if f.ongoing else "over", f.fault) for f in diagnosis.findings]


def only(world, code, severity, fault):
    """The one finding, which must be this one."""
    diagnosis = doctor(world)
    assert listed(diagnosis) == [(code, severity, fault)]
    assert diagnosis.healthy == (severity in ("info", "over"))
    (finding,) = diagnosis.findings
    assert finding.evidence
    return finding
