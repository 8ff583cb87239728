from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest

from dueline.rules.times import actual_time
from tests.rules.times.helpers import instant, local_times, table_of, times_after

NOW = instant("2026-01-01T00:00:00Z")
DAY = 86_400


def test_both_directions_are_strict():
    table = table_of(every="10s", offset="3s")
    assert [table.next_after(t) for t in (102, 103)] == [103, 113]
    assert [table.previous_before(t) for t in (103, 104)] == [93, 103]
    assert [table.count_between(*span) for span in [(103, 113), (102, 113), (103, 112), (113, 103)]] == [
        *(1, 2, 0, 0)
    ]


@pytest.mark.parametrize("times", [{"every": "1h"}, {"cron": "@hourly"}])
def test_start_and_end_are_inclusive(times):
    table = table_of(**times, start=NOW, end=NOW + 7_200)
    assert times_after(table, 0, 9) == [NOW, NOW + 3_600, NOW + 7_200]
    assert table.previous_before(NOW) is None
    assert table.previous_before(NOW + DAY) == NOW + 7_200
    assert table.count_between(0, NOW + DAY) == 3


def test_a_time_that_several_keys_name_is_due_once():
    table = table_of(cron=["0 * * * *", "@every 30m"], every="20m", at=[NOW + 1_200, NOW + 7])
    assert [time - NOW for time in times_after(table, NOW, 5)] == [7, 1_200, 1_800, 2_400, 3_600]
    assert table.count_between(NOW, NOW + 3_600) == 5


@pytest.mark.parametrize("times", [{"every": "1s"}, {"cron": "* * * * * *"}])
def test_times_run_from_1970_through_2100(times):
    table = table_of(**times)
    last = instant("2100-12-31T23:59:59Z")
    assert (table.next_after(-(10**18)), table.previous_before(0)) == (0, None)
    assert (table.previous_before(10**18), table.next_after(last)) == (last, None)
    assert table.count_between(-(10**18), 10**18) == last + 1


def test_one_second_left_in_2099_is_found():
    table = table_of(
        every="1s",
        timezone="Europe/Berlin",
        skip=[
            {"year": "1970-2098,2100"},
            {"month": "2-12"},
            {"day_of_month": "2-31"},
            {"hour": "1-23"},
            {"minute": "1-59"},
            {"second": "1-59"},
        ],
    )
    only = instant("2099-01-01T00:00:00+01:00")
    assert times_after(table, NOW, 2) == [only]
    assert (table.previous_before(2**40), table.previous_before(only)) == (only, None)
    assert table.count_between(0, 2**40) == 1


def test_an_interval_that_rarely_escapes_its_skips_is_found():
    table = table_of(
        every=86_399, skip=[{"hour": "1-23"}, {"minute": "1-59"}, {"second": "0-58"}], offset=30_000
    )
    assert times_after(table, 0, 2) == [30_000 + (30_000 - 59) * 86_399]


def test_ten_years_of_seconds_are_counted_exactly():
    table = table_of(every="1s", skip={"day_of_week": "Sat,Sun"})
    assert table.count_between(NOW - 1, NOW + 520 * 7 * DAY - 1) == 520 * 5 * DAY


def test_a_fixed_time_counts_once_a_day_across_clock_changes():
    table = table_of(cron="30 2 * * *", timezone="Europe/Berlin")
    assert table.count_between(NOW, instant("2036-01-01T00:00:00Z")) == 3_652


def test_a_thousand_skipped_dates():
    skipped = [date(2026, 1, 1) + timedelta(days) for days in range(1_000)]
    assert local_times("2026-01-01T00:00:00Z", 1, every="1s", skip=skipped) == ["2028-09-27T00:00:00+00:00"]


def test_equal_specs_share_a_timetable():
    assert table_of(cron="0 9 * * mon", queue="a") is table_of(cron="0  9 * * Monday", queue="b")


def test_threads_get_right_answers_while_the_caches_overflow():
    def first_time(second):
        return table_of(cron=f"{second % 60} {second // 60} 0 * * *").next_after(NOW - 1)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(first_time, range(2_500))) == [NOW + second for second in range(2_500)]


def delays(jitter_seconds, nominal_time, table):
    return [
        actual_time(f"default/s{n}", nominal_time, jitter_seconds, table) - nominal_time for n in range(500)
    ]


def test_jitter_spreads_over_its_range():
    found = delays(60, NOW, table_of(every="1h"))
    assert {int(delay // 10) for delay in found} == set(range(6))


def test_jitter_stays_below_the_gap_to_the_next_time():
    assert 1.9 < max(delays(60, NOW, table_of(every="2s"))) < 2


def test_the_last_time_gets_the_whole_jitter():
    assert 55 < max(delays(60, NOW, table_of(at=NOW))) < 60


def test_no_jitter_is_the_nominal_time():
    assert set(delays(0, NOW, table_of(every="1h"))) == {0}


def test_jitter_never_changes_between_releases():
    table = table_of(every="1h")
    found = [actual_time("default/report", NOW + hour * 3_600, 60, table) for hour in range(2)]
    assert found == [1767225635.013, 1767229211.842]
