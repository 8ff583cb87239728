from prometheus_client import CollectorRegistry, Histogram, disable_created_metrics, generate_latest

from dueline.actors.histograms import WeightedHistogram


def test_it_is_exposed_exactly_as_the_library_s_own():
    disable_created_metrics()
    bounds, ours, theirs = (0.001, 0.5, 1, 86_400), CollectorRegistry(), CollectorRegistry()
    weighted = WeightedHistogram("delay", "Seconds", ("namespace", "kind"), bounds)
    ours.register(weighted)
    plain = Histogram("delay", "Seconds", ("namespace", "kind"), buckets=bounds, registry=theirs)
    assert generate_latest(ours) == generate_latest(theirs)
    for labels, amount, times in [
        (("a", "x"), 0, 3),
        (("a", "x"), 0.5, 2),
        (("b", 'y"'), 0.75, 1),
        (("a", "x"), 100_000, 4),
    ]:
        weighted.observe(labels, amount, times)
        for _ in range(times):
            plain.labels(*labels).observe(amount)
    assert generate_latest(ours) == generate_latest(theirs)
