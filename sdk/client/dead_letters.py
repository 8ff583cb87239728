"""Carries out a request about dead letters, straight on the broker."""

import contextlib
from collections import Counter

from ...broker import topology
from ...broker.dead_letters import DeadLetter, LetterFilter, LetterScan
from ...broker.transport import BrokerError, Forbidden, Session, Transport
from ...messages.dead_letters import DeadLetterRequest, DeadLetterResult, KeptLetter, Letter

_MAX_LISTED_BYTES = 8 * 1024 * 1024


async def handle_dead_letters(transport: Transport, request: DeadLetterRequest) -> DeadLetterResult:
    """Lists, counts, replays or purges dead letters, on a session of its own. Raises BrokerError."""
    session = await transport.connect("dueline dead")
    try:
        has_other_consumer = await _has_consumer(session)
        result = await _work(session, request)
        result.has_other_consumer = has_other_consumer
        await _check_alive(session)
        return result
    finally:
        await session.close()


async def _has_consumer(session: Session) -> bool:
    try:
        depth = await session.depth(topology.DEAD_QUEUE)
    except Forbidden:
        return False
    return bool(depth and depth.consumers)


async def _check_alive(session: Session) -> None:
    """Raises BrokerError if the session has ended, since it would have dropped acknowledgements silently."""
    try:
        await _has_consumer(session)
    except BrokerError as error:
        raise BrokerError(f"{error}; see what is left with `dueline dead list`") from None


async def _work(session: Session, request: DeadLetterRequest) -> DeadLetterResult:
    result, counts, listed_bytes = DeadLetterResult(), Counter[str](), 0
    # One more than is listed tells whether there are more.
    limit = request.limit and request.limit + (request.type == "list")
    scan = LetterScan(session)
    # A purge of everything publishes nothing, so it also works while a disk alarm blocks publishers.
    if request != DeadLetterRequest(type="purge"):
        await scan.check_can_keep()
    async with contextlib.aclosing(scan.pages(_letter_filter(request), limit)) as pages:
        async for page in pages:
            match request.type:
                case "list":
                    for letter in page:
                        if len(result.items) == request.limit or listed_bytes > _MAX_LISTED_BYTES:
                            result.more = True
                            break
                        result.items.append(_listed(letter))
                        listed_bytes += len(letter.delivery.body)
                case "survey":
                    counts.update(letter.id for letter in page)
                case "replay":
                    problems = await scan.replay(page)
                    result.count += problems.count(None)
                    outcomes = zip(page, problems, strict=True)
                    result.kept += [KeptLetter(letter.id, why) for letter, why in outcomes if why]
                case "purge":
                    scan.remove(page)
                    result.count += len(page)
    result.counts = dict(counts)
    return result


def _letter_filter(request: DeadLetterRequest) -> LetterFilter:
    ids, text, left = set(request.ids or ()), (request.match or "").casefold(), Counter(request.among)

    def chooses(letter: DeadLetter) -> bool:
        if (ids and letter.id not in ids) or text not in letter.error.casefold():
            return False
        left[letter.id] -= 1
        return request.among is None or left[letter.id] >= 0

    return chooses


def _listed(letter: DeadLetter) -> Letter:
    return Letter(letter.id, letter.origin, letter.error, letter.delivery.content_type, letter.delivery.body)
