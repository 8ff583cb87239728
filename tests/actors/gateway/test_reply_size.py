"""RabbitMQ 4 closes the channel of a publish over 16 MiB."""


def test_a_reply_that_the_broker_would_refuse_gives_up_only_its_large_items(world):
    world.put("large", input="x" * 250_000)
    world.put("small")
    names = ["small", *["large"] * 70]
    small, *large = world.request([{"type": "describe", "schedule": name} for name in names])
    assert small.ok
    assert [reply.error.code for reply in large] == ["too_large"] * 70
