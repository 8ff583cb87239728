"""Simulated workers: claiming or not, quick, slow, failing or dying. They keep their own account."""

import itertools
import math
import re
from dataclasses import dataclass, field

import msgspec

from dueline.broker import topology
from dueline.broker.transport import Outgoing
from dueline.messages.names import format_run_id
from tests.simulator.producers import Plan, Producers
from tests.simulator.requests import Requests
from tests.simulator.stage import CELERY_QUEUE, BrokenPromise, Stage, try_of_task
from tests.support.world_clock import ORIGIN

_HEARTBEAT_SECONDS = 3.0
_HOLD_SECONDS = 0.25
# The step that jobs report from inside, which is in no graph.
REPORTED_STEP = "load"
REPORT_NAME = re.compile(rb"<report\d+>")


@dataclass
class Report:
    """An event that a worker sent. `what` is its type, a completion's status, ahead or hand_back."""

    what: str
    time: float
    # How many of the stage's lagging times came before it.
    epoch: int
    # It is sent as the event's `worker`, by which it can be followed through the queues.
    name: str = ""
    steady_time: float = math.inf
    latest_time: float = math.inf
    is_answered: bool = False


@dataclass(eq=False)
class Job:
    """One delivery of a start, or one run of a watched job."""

    run_id: str
    try_number: int
    address: dict
    claim: str | None = None
    is_claimed_ahead: bool = False
    # Set if a Celery worker has it.
    task_id: str | None = None
    # What it returned, if it succeeded in a seed with pipelines.
    result: str | None = None
    has_run: bool = False
    epoch: int = 0  # at its start
    # By the steady clock.
    began_time: float = math.inf
    is_over: bool = False
    reports: list[Report] = field(default_factory=list)


class Workers:
    def __init__(self, stage: Stage, requests: Requests, producers: Producers, auditor) -> None:
        self._stage = stage
        self._requests = requests
        self._producers = producers
        self._auditor = auditor
        self._plans = {plan.key: plan for plan in producers.plans}
        names = (topology.work_queue("claiming"), topology.work_queue("mixed"), topology.CONTROL)
        self._queues = [stage.broker.queues[name] for name in names]
        # A pipeline needs many jobs in a row to go well, so its workers are quicker and often more sound.
        self._usual_seconds, self._trouble = 2, 1.0
        if stage.has_pipelines:
            self._queues.append(stage.broker.queues[CELERY_QUEUE])
            self._usual_seconds, self._trouble = (
                stage.random.choice((1, 2)),
                stage.random.choice((0.25, 0.5, 1)),
            )
        self._granted: set[tuple[str, int]] = set()
        self.jobs: list[Job] = auditor.jobs
        self._report_names = (f"<report{number}>" for number in itertools.count())
        for plan in producers.plans:
            if plan.protocol == "watch":
                stage.after(0, self._watched_job, plan, int(ORIGIN))

    def wake_time(self) -> float:
        return min([queue.ready_time() for queue in self._queues])

    def take_turn(self) -> None:
        for queue in self._queues:
            for entry in queue.take():
                message = entry.message
                if message.routing_key == CELERY_QUEUE:
                    self._on_task(message.headers["id"])
                elif message.routing_key == topology.REVOKE_KEY:
                    self._on_revocation(msgspec.json.decode(message.body)["arguments"])
                elif (body := msgspec.msgpack.decode(message.body))["type"] == "start":
                    self._on_start(body, message.routing_key)
                else:
                    self._on_control(body)

    def _on_task(self, task_id: str) -> None:
        run_id, try_number = try_of_task(task_id)
        self._stage.note("worker of Celery gets a step", run_id)
        self._on_start({"run_id": run_id, "try_number": try_number, "task_id": task_id}, CELERY_QUEUE)

    def _on_revocation(self, arguments: dict) -> None:
        for job in self.jobs:
            if job.task_id == arguments["task_id"] and job.has_run and arguments["terminate"]:
                self._end(job, "terminated", {})

    def _on_start(self, start: dict, queue: str) -> None:
        run_id, try_number = start["run_id"], start["try_number"]
        stage, plan = self._stage, self._plans[run_id.partition("@")[0]]
        stage.note("worker gets a start", run_id, try_number)
        self._auditor.on_start(start, queue)
        self._producers.started_run_ids.append(run_id)
        if plan.protocol == "send":
            return
        job = Job(run_id, try_number, {"run_id": run_id, "try_number": try_number})
        self.jobs.append(job)
        if "task_id" in start:
            job.task_id = start["task_id"]
        elif queue == "claiming" or stage.chance(0.5):
            job.claim = f"claim{len(self.jobs)}"
            job.is_claimed_ahead = start["claim_ahead"] and stage.chance(0.3)
        is_late = self._goes_wrong(0.12)
        stage.after(stage.random.uniform(2, 14) if is_late else 0, self._begin, job)

    def _watched_job(self, plan: Plan, after: int) -> None:
        """Something else starts it, by the same clock, and sometimes fails to."""
        stage = self._stage
        if not plan.definitions:
            stage.after(1, self._watched_job, plan, after)
            return
        for time in plan.times(plan.definitions[0], after, ORIGIN + plan.end)[:1]:
            if stage.clock.now < time:
                stage.after(time - stage.clock.now, self._watched_job, plan, after)
                return
            if stage.clock.now < time + 1 and stage.chance(0.85):
                self.jobs.append(Job(format_run_id(plan.key, time), 1, plan.address))
                self._begin(self.jobs[-1])
            self._watched_job(plan, time)

    def _begin(self, job: Job) -> None:
        if job.is_claimed_ahead:
            self._report(
                job, "started", lambda proceed: self._hold(job, proceed), claim=job.claim, ahead=True
            )
            return
        if job.claim:
            self._report(
                job, "started", lambda proceed: self._on_claim_answered(job, proceed), claim=job.claim
            )
            return
        if self._stage.chance(0.5):
            self._report(job, "started")
        self._work(job)

    def _hold(self, job: Job, is_granted: bool) -> None:
        """Keeps a start that was claimed ahead for a moment, and then begins it, hands it back or dies."""
        stage, seconds = self._stage, self._stage.random.uniform(0, _HOLD_SECONDS)
        if not is_granted:
            self._on_claim_answered(job, False)
        elif self._goes_wrong(0.05):
            self._die(job)
        elif stage.chance(0.35):
            stage.after(seconds, self._hand_back, job)
        else:
            stage.after(seconds, self._begin_held, job)

    def _hand_back(self, job: Job) -> None:
        job.is_over = True
        self._report(job, "started", claim=job.claim, hand_back=True)

    def _begin_held(self, job: Job) -> None:
        self._report(job, "started", claim=job.claim)
        self._on_claim_answered(job, True)

    def _on_claim_answered(self, job: Job, proceed: bool) -> None:
        self._stage.note(
            "claim granted" if proceed else "claim refused", job.run_id, job.try_number, job.claim
        )
        if not proceed:
            job.is_over = True
            return
        if (job.run_id, job.try_number) in self._granted and job.run_id not in self._auditor.forgotten:
            raise BrokenPromise("no try is granted twice", f"{job.run_id}, try {job.try_number}")
        self._granted.add((job.run_id, job.try_number))
        self._work(job)
        self._auditor.on_working([(j.run_id, j.try_number) for j in self.jobs if j.has_run and not j.is_over])
        self._stage.after(_HEARTBEAT_SECONDS, self._heartbeat, job)

    def _work(self, job: Job) -> None:
        stage = self._stage
        job.has_run, job.epoch, job.began_time = True, len(stage.lagging_times), stage.steady_time
        seconds = stage.random.uniform(0, self._usual_seconds)
        if "run_id" in job.address and self._goes_wrong(0.2):
            seconds = stage.random.uniform(4, 14)
            stage.note("worker is slow", job.run_id)
        if self._goes_wrong(0.1):
            stage.after(seconds / 2, self._die, job)
        elif job.claim and self._goes_wrong(0.05):
            stage.after(seconds / 2, self._shut_down, job)
        plan = self._plans[job.run_id.partition("@")[0]]
        if "steps" in plan.definitions[-1].get("sla", ()) and "run_id" in job.address and not job.task_id:
            stage.after(seconds / 2, self._step, job)
        # A watched job's completion says when it began, which ties it to its due time.
        began = {} if "run_id" in job.address else {"start_time": stage.clock.now}
        stage.after(
            seconds, self._end, job, "failed" if stage.chance(0.2 * self._trouble) else "succeeded", began
        )

    def _goes_wrong(self, probability: float) -> bool:
        return not self._stage.is_calm and self._stage.chance(probability * self._trouble)

    def _die(self, job: Job) -> None:
        if not job.is_over:
            job.is_over = True
            self._stage.note("worker dies", job.run_id)

    def _shut_down(self, job: Job) -> None:
        if not job.is_over:
            job.is_over = True
            self._stage.note("worker shuts down", job.run_id)
            status = self._stage.random.choice(("failed", "cancelled"))
            self._report(job, "completed", status=status, error="the worker was stopped")

    def _step(self, job: Job) -> None:
        if not job.is_over:
            self._report(job, "step", step=REPORTED_STEP, status="succeeded")

    def _heartbeat(self, job: Job) -> None:
        if not job.is_over:
            self._report(job, "heartbeat", lambda proceed: proceed or self._end(job, "cancelled", {}))
            self._stage.after(_HEARTBEAT_SECONDS, self._heartbeat, job)

    def _end(self, job: Job, status: str, more: dict) -> None:
        if not job.is_over:
            job.is_over = True
            if status == "succeeded" and self._stage.has_pipelines:
                job.result = f"result{self.jobs.index(job)}"
            self._report(
                job, "completed", status=status, **more, **({"result": job.result} if job.result else {})
            )
            if more:
                job.reports.append(Report("began", more["start_time"], job.epoch))

    def _on_control(self, control: dict) -> None:
        self._stage.note(f"worker is told to {control['type']}", control["run_id"])
        for job in self.jobs:
            is_meant = (job.run_id, job.try_number) == (control["run_id"], control["try_number"])
            # Those that do not claim are the simple kind, which do not listen either.
            if is_meant and job.claim and job.has_run and not job.is_over:
                if control["type"] == "probe":
                    self._report(job, "heartbeat")
                else:
                    self._end(job, "cancelled" if control["type"] == "cancel" else "terminated", {})

    def _report(self, job: Job, kind: str, on_answer=lambda proceed: None, **fields) -> None:
        stage = self._stage
        flag = next((each for each in ("ahead", "hand_back") if each in fields), None)
        report = Report(
            fields["status"] if kind == "completed" else flag or kind,
            stage.clock.now,
            len(stage.lagging_times),
            next(self._report_names),
            stage.steady_time,
            stage.latest_time,
        )
        job.reports.append(report)
        stage.note(f"worker reports {report.what}", job.run_id, job.try_number, job.claim, report.name)

        def on_reply(reply: dict) -> None:
            # A watched job's event can come before its schedule exists, and then belongs to no run.
            report.is_answered = reply["result"].get("run_id", job.run_id) == job.run_id
            on_answer(reply["result"].get("proceed"))

        if job.task_id:
            self._send_celery_event(job, report)
            return
        event = {"type": kind, "time": report.time, "worker": report.name, **job.address, **fields}
        self._requests.send(topology.EVENTS, event, on_reply)

    def _send_celery_event(self, job: Job, report: Report) -> None:
        """Sends it once, as Celery does, and gets no answer."""
        kind = "revoked" if report.what == "terminated" else report.what
        event = {
            "type": f"task-{kind}",
            "uuid": job.task_id,
            "timestamp": report.time,
            "hostname": report.name,
        }
        body = msgspec.json.encode({**event, "result": job.result, "terminated": kind == "revoked"})
        self._stage.broker.publish(Outgoing("", topology.CELERY_QUEUE, body, "application/json"))
