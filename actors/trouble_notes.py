"""Does the janitor's part in keeping the notes of troubles, by which `doctor` finds its suspects."""

from collections.abc import Iterator, Mapping

from ..rules.troubles import Trouble, is_over, standing_troubles
from ..store.queries.troubles import Glance
from ..store.shard.writes import Fence, ShardWrite
from ..store.store import Store

_ROWS_A_BATCH = 1_000
_HISTORIES_A_BATCH = 50
# Pruning waits meanwhile. A longer pass over the notes goes on in the next round.
_REVIEWS_A_ROUND = 200


class TroubleNotes:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._surveyed: set[Fence] = set()  # the shards that the survey under way is for
        self._survey_position: Glance | None = None
        self._review_position: Glance | None = None
        self._reviews = 0
        self._histories = 0

    def survey(self, writes: Mapping[int, ShardWrite], now: float) -> bool:
        """Notes a batch of the troubles that an older release left, and says whether there is more to do."""
        troubles = self._store.troubles
        if self._survey_position is None:
            # The last batch has been committed by now.
            for fence in self._surveyed:
                troubles.set_noted(fence)
            self._surveyed = {writes[shard].fence for shard in troubles.unnoted_shards() & writes.keys()}
        self._surveyed &= {write.fence for write in writes.values()}
        if not self._surveyed:
            self._survey_position = None
            return False
        page, last = troubles.schedules_after(self._survey_position, _ROWS_A_BATCH), None
        for last in self._within_budget(page):
            if last.shard in writes and writes[last.shard].fence in self._surveyed and _may_be_troubled(last):
                writes[last.shard].add_troubles(last.key, self._standing(last.key, now))
        self._survey_position = last
        return True

    def review(self, writes: Mapping[int, ShardWrite], now: float) -> bool:
        """Removes a batch of the notes whose trouble is over, and says whether this round has more."""
        page, last = self._store.troubles.notes_after(self._review_position, _ROWS_A_BATCH), None
        for last in self._within_budget(page):
            if last.shard in writes and last.trouble and self._is_over(last, last.trouble, now):
                writes[last.shard].remove_trouble(last.key, last.trouble)
        has_more = len(page) == _ROWS_A_BATCH or (last is not None and last is not page[-1])
        self._review_position = last if has_more else None
        self._reviews = (self._reviews + 1) % _REVIEWS_A_ROUND if has_more else 0
        return self._reviews > 0

    def _is_over(self, glance: Glance, noted: Trouble, now: float) -> bool:
        # A start that needs no completion leaves no success in the record.
        answer = (
            None if glance.record is None or glance.newest_state == "sent" else is_over(noted, glance.record)
        )
        return (
            all(each.kind != noted.kind for each in self._standing(glance.key, now))
            if answer is None
            else answer
        )

    def _within_budget(self, page: list[Glance]) -> Iterator[Glance]:
        self._histories = 0
        return (glance for glance in page if self._histories < _HISTORIES_A_BATCH)

    def _standing(self, key: str, now: float) -> list[Trouble]:
        self._histories += 1
        with self._store.snapshot():
            return standing_troubles(self._store.troubles.history(key, now))


def _may_be_troubled(glance: Glance) -> bool:
    record = glance.record
    if record is None or record.paused or record.last_failure_time > record.last_result_time:
        return True
    return glance.has_violations or glance.newest_state not in (None, "succeeded", "sent")
