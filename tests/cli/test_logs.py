import logging
import re
import subprocess
import sys

import pytest

LOG_BOTH_WAYS = """
import logging, sys, structlog
from dueline.cli.logs import configure_logging
configure_logging()
logging.getLogger("dueline.sdk").log(int(sys.argv[1]), "%s", sys.argv[2])
structlog.get_logger().log(int(sys.argv[1]), sys.argv[2])
"""


@pytest.mark.parametrize("level", [logging.INFO, logging.WARNING])
@pytest.mark.parametrize("text", ["short", "default/é@2030-01-02T03:00:00Z (try 1) succeeded\n100% of it"])
def test_the_sdks_lines_look_like_the_nodes(level, text):
    program = [sys.executable, "-c", LOG_BOTH_WAYS, str(level), text]
    output = subprocess.run(program, capture_output=True, encoding="utf-8", check=True).stderr

    before, sdks, nodes = re.split(r"\d{4}-\d\d-\d\dT[\d:.]+Z(?= \[)", output)

    assert (before, sdks) == ("", nodes)
    assert text in sdks
