import asyncio

from dueline.sdk.loops import Mailbox, Timers


def test_timers_call_back_in_the_order_of_their_times_unless_cancelled():
    async def called():
        timers, calls, done = Timers(asyncio.get_running_loop()), [], asyncio.Event()
        timers.call_later(3_600, lambda: calls.append("an hour"))
        timers.cancel(timers.call_later(-3, lambda: calls.append("cancelled")))
        overtaken = timers.call_later(-1, lambda: calls.append("cancelled by one that is due with it"))
        timers.call_later(-2, lambda: (calls.append("first"), timers.cancel(overtaken)))
        timers.call_later(0.005, lambda: (calls.append("second"), timers.call_later(0, done.set)))
        await done.wait()
        return calls

    assert asyncio.run(called()) == ["first", "second"]


def test_a_callback_that_fails_is_reported_and_keeps_none_behind_it_waiting():
    async def errors():
        loop, done, reported = asyncio.get_running_loop(), asyncio.Event(), []
        loop.set_exception_handler(lambda _, context: reported.append(type(context["exception"])))
        mailbox = Mailbox(loop)
        mailbox.post(lambda: 1 / 0)
        mailbox.post(done.set)
        await done.wait()
        return reported

    assert asyncio.run(errors()) == [ZeroDivisionError]
