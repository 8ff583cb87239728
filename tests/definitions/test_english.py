import pytest

from dueline.definitions.definition_reader import read_definition
from dueline.definitions.english import spec_in_english
from dueline.web.formats import prose

BERLIN = {"timezone": "Europe/Berlin"}


@pytest.mark.parametrize(
    ("definition", "english"),
    [
        ({}, "Only when triggered"),
        ({"every": "90s"}, "Every 1 minute 30 seconds"),
        ({"every": "1d", "offset": "6h", **BERLIN}, "Every day at 06:00 UTC"),
        ({"every": "5h"}, "Every 5 hours, counted from 00:00 UTC on 1 January 1970"),
        ({"cron": "* * * * *"}, "Every minute (UTC)"),
        ({"cron": "30 23 * * Mon-Fri", **BERLIN}, "At 23:30 on Monday to Friday (Europe/Berlin)"),
        ({"cron": "*/15 9-17 * * *"}, "Every 15 minutes during 09:00 to 17:59 (UTC)"),
        ({"cron": "*/25 * * * *"}, "On minutes 0, 25 and 50 of every hour (UTC)"),
        ({"cron": "0 0 13 * Fri"}, "At 00:00 on the 13th of the month, and also on Friday (UTC)"),
        (
            {"cron": "0 0 13 * Fri", "dialect": "temporal"},
            "At 00:00 on the 13th of the month if that is Friday (UTC)",
        ),
        ({"cron": "0 0 8 ? * 6#3", "dialect": "quartz"}, "At 08:00 on the third Friday of the month (UTC)"),
        ({"cron": "0 0 8 L * ?", "dialect": "quartz"}, "At 08:00 on the last day of the month (UTC)"),
        ({"cron": "0 9 * 12 *"}, "At 09:00 every day in December (UTC)"),
        ({"cron": "0 1-23/2 * * *"}, "Every 2 hours from 01:00 to 23:00 (UTC)"),
        ({"cron": "*/10 1-23/2 * * *"}, "Every 10 minutes in every 2nd hour from 01:00 to 23:59 (UTC)"),
        (
            {"cron": "0 1-4,8-12,20 * * *"},
            "At 01:00 to 04:00 hourly, 08:00 to 12:00 hourly and 20:00 every day (UTC)",
        ),
        ({"cron": "1-59/2 * * * *"}, "On every 2nd minute from 1 to 59 of every hour (UTC)"),
        ({"every": "1h", "skip": [{"hour": 3}]}, "Every hour; except from 03:00 to 03:59 (UTC)"),
        (
            {"every": "1m", "skip": [{"minute": "0-14"}]},
            "Every minute; except in minutes 0 to 14 of every hour (UTC)",
        ),
        ({"every": "1h", "jitter": "5m"}, "Every hour, each start delayed by up to 5 minutes"),
        ({"cron": "0 0 29 2 *"}, "At 00:00 on 29 February (UTC)"),
        ({"at": "2030-01-31T08:00", **BERLIN}, "Once at 08:00 on 31 January 2030 (Europe/Berlin)"),
        (
            {"cron": "0 9 * * *", "skip": ["2030-12-25"], "end": "2031-01-01T00:00"},
            "At 09:00 every day; except on 25 December 2030; until 00:00 on 1 January 2031 (UTC)",
        ),
        (
            {"calendar": {"business_day": "last", "hour": 17}, "holidays": ["2030-12-31"]},
            "At 17:00 on the last business day of the month; not on 31 December 2030 (UTC)",
        ),
    ],
)
def test_a_spec_in_english(definition, english):
    read = read_definition(definition)
    assert spec_in_english(read.times, read.jitter_seconds) == english


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("Run `dueline why '<b>'`.", "Run <code>dueline why &#39;&lt;b&gt;&#39;</code>."),
        ("<b> a`b`c", "&lt;b&gt; a`b`c"),
        ("`dueline why 'a` `b'`", "`dueline why &#39;a` `b&#39;`"),
    ],
)
def test_commands_are_set_as_code_and_never_cut(text, html):
    assert prose(text) == html
