"""Keeps a command that uses a new feature from reaching a node that could not read it."""

from ...messages.commands import Change, Query
from ...messages.definition import Definition
from ...messages.errors import Refusal
from ...messages.features import Feature, newest_feature
from ...store.database import StoreError
from ...store.leases.levels import Levels


class FeatureCheck:
    """Checks the commands of one message. It asks the store once for each feature that they use."""

    def __init__(self, levels: Levels) -> None:
        self._levels = levels
        self._refusals: dict[Feature, Refusal | None] = {}

    def admit(self, command: Change | Query, definition: Definition | None) -> None:
        """Raises Refusal. Call it before forwarding, since an older invoker would refuse the whole batch."""
        feature = None if isinstance(command, Query) else newest_feature(command, definition)
        if feature is None:
            return
        if feature not in self._refusals:
            self._refusals[feature] = self._require(feature)
        if refusal := self._refusals[feature]:
            schedule = getattr(command, "schedule", None)
            raise Refusal(f"{schedule}: {refusal}" if schedule else str(refusal), code=refusal.code)

    def _require(self, feature: Feature) -> Refusal | None:
        try:
            self._levels.require(feature)
        except Refusal as refusal:
            return refusal
        except StoreError as error:
            return Refusal(str(error), code="unavailable")
        return None
