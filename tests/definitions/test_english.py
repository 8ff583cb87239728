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
    assert spec_in_english(read_definition(definition).times) == english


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
