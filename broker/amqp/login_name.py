"""Finds the name by which the broker knows a connection's user, which is the only `user_id` that it accepts.

It is not always the URL's: a client certificate or an OAuth 2 token brings its own. A wrong one would end
the session, so it is first tried in a transaction that is rolled back, and the refusal names the right one.
"""

import re
from collections.abc import Awaitable, Callable

from ..transport import BrokerRefusal, Outgoing

_REFUSAL = re.compile(r"but authenticated user was '(.*)'$", re.DOTALL)


async def find_login_name(
    check_publishing: Callable[[Outgoing], Awaitable[None]], exchange: str, likely: str
) -> str | None:
    """Returns the name, or None if the broker will not say it. Raises BrokerError if it does not answer."""
    try:
        await check_publishing(Outgoing(exchange, "", b"", mandatory=False, user_id=likely))
    except BrokerRefusal as refusal:
        if "user_id" in str(refusal):
            named = _REFUSAL.search(str(refusal))
            return named[1] if named else None
        # Any other refusal awaits the real message too, whose sender knows what to do about it.
    return likely
