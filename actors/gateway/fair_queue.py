"""Serves clients in rotation, and likewise the messages of each client."""

from collections import OrderedDict, deque
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


class FairQueue(Generic[Item]):
    def __init__(self) -> None:
        self._clients: OrderedDict[str, OrderedDict[str, deque[Item]]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._clients)

    def __iter__(self) -> Iterator[Item]:
        return (item for messages in self._clients.values() for items in messages.values() for item in items)

    def add(self, client: str, message: str, item: Item) -> None:
        self._clients.setdefault(client, OrderedDict()).setdefault(message, deque()).append(item)

    def pop(self) -> Item:
        """Takes the next item, and sends its client and its message to the back."""
        client, messages = self._clients.popitem(last=False)
        message, items = messages.popitem(last=False)
        item = items.popleft()
        if items:
            messages[message] = items
        if messages:
            self._clients[client] = messages
        return item

    def discard(self, client: str, message: str) -> None:
        """Removes all the items of one message."""
        if messages := self._clients.get(client):
            messages.pop(message, None)
            if not messages:
                del self._clients[client]
