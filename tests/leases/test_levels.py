"""Feature levels, as the store keeps them."""

from dueline.messages.features import LEVEL


def renew_as_first_release(place, store, name, seconds=60):
    place.execute(
        f"INSERT INTO nodes (name, expires) VALUES ('{name}', {store.leases.clock() + seconds}) "
        "ON CONFLICT (name) DO UPDATE SET expires = excluded.expires"
    )


def test_each_live_node_has_the_level_of_its_release(place, store):
    store.leases.renew("new", 60)
    store.leases.renew("gone", -1)
    renew_as_first_release(place, store, "old")
    assert store.leases.live_levels() == {"new": LEVEL, "old": 1}


def test_a_name_has_the_level_of_the_node_that_renewed_it_last(place, store):
    store.leases.renew("a", 60)
    renew_as_first_release(place, store, "a", 61)
    assert store.leases.live_levels() == {"a": 1}
    store.leases.renew("a", 60)
    assert store.leases.live_levels() == {"a": LEVEL}
