"""An exchange of the in-process transport: which queues a routing key reaches."""

from collections.abc import Sequence

from ..transport import ExchangeKind


class MemoryExchange:
    def __init__(self, kind: ExchangeKind) -> None:
        self.kind = kind
        # Queues by binding key. Dicts stand in for sets, so that the order is the same in every run.
        self._bound: dict[str, dict[str, None]] = {}

    def bind(self, queue: str, key: str) -> None:
        self._bound.setdefault(key, {})[queue] = None

    def unbind(self, queue: str) -> None:
        for key, queues in list(self._bound.items()):
            queues.pop(queue, None)
            if not queues:
                del self._bound[key]

    def route(self, routing_key: str) -> list[str]:
        if self.kind == "direct":
            return list(self._bound.get(routing_key, ()))
        reached: dict[str, None] = {}
        for key, queues in self._bound.items():
            if self.kind == "fanout" or _matches(_words(key), _words(routing_key)):
                reached |= queues
        return list(reached)


def _words(key: str) -> list[str]:
    return key.split(".") if key else []


def _matches(pattern: Sequence[str], words: Sequence[str]) -> bool:
    """Says whether a topic's words fit a pattern, in which `*` is one word and `#` any number."""
    if not pattern:
        return not words
    if pattern[0] == "#":
        return any(_matches(pattern[1:], words[skipped:]) for skipped in range(len(words) + 1))
    return bool(words) and pattern[0] in ("*", words[0]) and _matches(pattern[1:], words[1:])
