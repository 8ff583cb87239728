import itertools
import os
import subprocess
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from tests.definitions.importers.helpers import SAMPLES, Output, instants, refusal_of

SAMPLE = (SAMPLES / "user.crontab").read_text(encoding="utf-8")
IN_NEW_YORK = ("crontab", "-", "--timezone", "America/New_York")


@pytest.fixture
def imported(tmp_path):
    return lambda text, *flags: Output(tmp_path, *IN_NEW_YORK, "--home", tmp_path, *flags, input=text)


def output_of(output):
    (task,) = output.file.tasks.values()
    environment = {**os.environ, **task.env}
    is_text = isinstance(task.command, str)
    return subprocess.check_output(task.command, shell=is_text, cwd=task.cwd, env=environment, text=True)


@pytest.mark.parametrize(
    ("name", "expression", "zone"),
    [
        ("poll", "*/5 * * * *", "America/New_York"),
        ("backup", "17 3 * * 0", "America/New_York"),
        ("invoice", "0 9 1,15 * 1", "Europe/Lisbon"),
        ("rotate", "0 0 * * *", "Europe/Lisbon"),
        ("mail", "30 6 * * 1-5", "Europe/Lisbon"),
    ],
)
def test_the_sample_fires_when_cronsim_does(imported, name, expression, zone):
    after = "2030-03-09T12:00:00Z"  # the day before New York's clocks change
    oracle = CronSim(expression, datetime.fromisoformat(after).astimezone(ZoneInfo(zone)))
    assert imported(SAMPLE).times(name, after, 400) == [t.timestamp() for t in itertools.islice(oracle, 400)]


def test_the_sample_names_what_it_leaves_out(imported):
    output = imported(SAMPLE)
    assert list(output.schedules) == list(output.tasks) == ["poll", "backup", "invoice", "rotate", "mail"]
    assert output.stderr.splitlines() == [
        'not imported: line 12: "@reboot bin/warm-cache" runs when a machine starts, not at set times; '
        "leave it in cron",
        'note: line 13: as in cron, the command ends at its first %: "mail -s morning ops". '
        "What follows is its input; a plain % is written \\%",
        "imported 5 schedules; 1 not imported",
    ]


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        SAMPLE.replace("\n", "\r").encode(),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace("\n", " \t\n ").replace("0 9 1", "0\u00a09\u00a01").rstrip().encode(),
    ],
    ids=["windows", "cr", "utf-16", "spaces"],
)
def test_however_it_was_saved(imported, saved):
    assert imported(saved).document == imported(SAMPLE).document == imported(SAMPLE, "--json").document


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("@daily cat%one%two", "one\ntwo\n"),
        ("@daily cat%one%", "one\n"),
        ("@daily cat%%", "\n"),
        (r"@daily cat # note%it's $HOME `id` 5\% \n", "it's $HOME `id` 5% \\n\n"),
        ("@daily true; cat%-n", "-n\n"),
        (r"@daily printf '\%s' 100\%", "100%"),
        (r"@daily echo a\ b", "a b\n"),
        ('A = \' x \'\n"B"=$A #1\nC="\nD=\n@daily echo "[$A][$B][$C][$D]"', '[ x ][$A #1]["][]\n'),
        ("A=1\n@daily echo $A\nA=2", "1\n"),
        ("SHELL=/bin/bash\n@daily echo {1..3}", "1 2 3\n"),
        ("SHELL=/bin/bash\n@daily read -r a; echo ${a^^}%up", "UP\n"),
        ("HOME=/usr\n@daily pwd", "/usr\n"),
        ("-* * * * * -n A=1 printenv A", "1\n"),
    ],
)
def test_the_task_does_what_cron_would(imported, text, printed):
    assert output_of(imported(text)) == printed


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("cd /srv && nice -n 10 /usr/bin/python3 backup.py --all", "backup"),
        ("flock -n /tmp/a.lock timeout 5m ./sync_files.sh >>/var/log/x 2>&1", "sync_files"),
        ("test -x /usr/sbin/anacron || { cd / && run-parts --report /etc/cron.daily; }", "cron-daily"),
        ("DEBUG=1 venv/bin/python manage.py clearsessions", "clearsessions"),
        ("php artisan schedule:run", "schedule-run"),
        ("/bin/bash -l -c 'cd /app && bundle exec rake db:dump'", "db-dump"),
        ("echo 'it is late", "echo"),
        ("if [ -x /opt/tidy.sh ]; then /opt/tidy.sh; fi", "tidy"),
        ("if ! pgrep app; then systemctl start app; fi", "systemctl"),
        ("if /opt/check.sh; then echo ok; fi", "check"),
        ("for d in a b; do /opt/sync.sh $d; done", "sync"),
        ("while read x; do gzip $x; done < list", "gzip"),
        ("case $(hostname) in web*) /opt/warm;; esac", "warm"),
        ("curl -s localhost | /opt/parse.py > /tmp/out.js", "parse"),
        ("sudo -u www-data php /srv/cron.php", "cron"),
        ("su deploy -c 'cd /app && bin/report daily'", "report"),
        ("docker exec app /srv/expire.sh", "expire"),
        ("find /tmp -name '*.sh' -delete", "find"),
        ("$PHP $APP/mailer.php", "mailer"),
        ("./größe", "größe"),
        ("test -x /bin/renew && perl -e 'sleep int(rand(600))' && renew -q", "renew"),
        ("python3 -c 'import shop; shop.tidy()'", "python3"),
        ("timeout -s KILL 5m /opt/fetch", "fetch"),
        ("docker exec -u 33 cloud php expire.php", "expire"),
        ("curl -o feed.js localhost", "curl"),
        ("> /var/log/big", "job"),
    ],
)
def test_names(imported, command, name):
    assert list(imported(f"@daily {command}").schedules) == [name]


def test_names_are_unique(imported):
    output = imported("@daily a/sync 1\n@daily sync-2\n@daily b/sync 3")
    assert {name: task["command"] for name, task in output.tasks.items()} == {
        "sync": "a/sync 1",
        "sync-2": "sync-2",
        "sync-3": "b/sync 3",
    }


def test_only_a_comment_about_the_job_describes_it(imported):
    text = "# m h dom mon dow command\n@daily ./a\n#0 1 * * * old\n@daily ./b\n# Far\n\n@daily ./c\n"
    output = imported(text + "# Near \x1b[2J\n@daily ./d")
    assert [table.get("description") for table in output.schedules.values()] == [None] * 3 + ["Near \x1b[2J"]


def test_an_empty_cron_tz_returns_to_the_machines(imported):
    output = imported("CRON_TZ='Asia/Tokyo'\n@daily ./a\nCRON_TZ=\n@daily ./b")
    assert [table["timezone"] for table in output.schedules.values()] == ["Asia/Tokyo", "America/New_York"]


def test_the_zone_is_the_machines_by_default():
    command = [sys.executable, "-m", "dueline.cli", "import", "crontab", "-"]
    environment = {**os.environ, "TZ": "Asia/Tokyo", "LC_ALL": "C"}
    done = subprocess.run(command, input=SAMPLE.encode(), env=environment, capture_output=True, check=True)
    assert 'timezone = "Asia/Tokyo"' in done.stdout.decode()
    assert "--région" in done.stdout.decode()
    assert b"this machine's, Asia/Tokyo" in done.stderr


def test_a_user_column_becomes_a_queue(tmp_path):
    text = "17 * * * *\troot\tcd / && run-parts /etc/cron.hourly\n@weekly nobody-here ./tidy"
    output = Output(tmp_path, *IN_NEW_YORK, input=text)
    assert [table["queue"] for table in output.schedules.values()] == ["root", "nobody-here"]
    assert output.tasks == {
        "cron-hourly": {"command": "cd / && run-parts /etc/cron.hourly", "cwd": os.path.expanduser("~root")},
        "tidy": {"command": "./tidy"},
    }
    assert "run one as nobody-here with --queue nobody-here" in output.stderr
    assert "nobody-here has no home here" in output.stderr


def test_a_user_that_is_also_a_program_does_not_silence_the_hint(imported, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name in ("nobody", "a-program"))
    assert "add --system" in imported("@daily deployer /srv/tidy\n@daily nobody /srv/sweep").stderr
    assert "add --system" not in imported("@daily a-program x\n@daily nobody /srv/sweep").stderr


def test_an_unknown_user_needs_the_flag_or_the_folder(imported, tmp_path):
    text = "@daily deployer /srv/tidy"
    assert '"deployer" is read as a program; if it is a user, add --system' in imported(text).stderr
    assert imported(text, "--system").tasks["tidy"]["command"] == "/srv/tidy"
    assert imported("@daily root x", "--no-system").tasks["root"]["command"] == "root x"
    (tmp_path / "cron.d").mkdir()
    (tmp_path / "cron.d" / "shop").write_text(text)
    assert Output(tmp_path, "crontab", tmp_path / "cron.d" / "shop", *IN_NEW_YORK[2:]).tasks.keys() == {
        "tidy"
    }


def test_extensions_of_other_crons(imported):
    output = imported("RANDOM_DELAY=15\n10~20 ~ * * * -s ./a\n@every_minute ./b")
    minute, hour = map(int, output.schedules["a"]["cron"].split()[:2])
    assert (10 <= minute <= 20, 0 <= hour <= 23) == (True, True)
    assert (output.schedules["a"]["jitter"], output.schedules["a"]["overlap"]) == ("15m", "skip")
    assert (output.schedules["b"]["cron"], output.schedules["b"]["overlap"]) == ("* * * * *", "allow_all")


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("0 0 31 2 * ./off", 'not imported: line 1: "0 0 31 2 * ./off" matches no date'),
        ("@300 ./poll", "not imported: line 1"),
        ("MAILTO=ops\x1b[2J\n@daily ./a", "nothing is mailed to ops\\x1b[2J"),
        ("TZ=Asia/Tokyo\n@daily ./a", "Their times are in America/New_York"),
        ("@daily tar cf $(date +%F).tar .", 'the command ends at its first %: "tar cf $(date +"'),
        ("@daily ./serve &", "remove the final &"),
        ("0 3 * * * expr 7 % 2; /opt/a.sh", 'line 1: as in cron, the command ends at its first %: "expr 7"'),
        ("@daily ./a\u00a0--all", "a non-breaking or zero-width space"),
        ("@daily echo 100%", "the command ends at its first %"),
        ("@daily ./a &>/dev/null", "write >FILE 2>&1"),
        ("@daily PGPASSWORD=x pg_dump", "the command seems to hold a secret"),
        ("@daily mysqldump -u shop -phunter2 shop", "the command seems to hold a secret"),
        ("@daily curl -s -u shop:hunter2 localhost", "the command seems to hold a secret"),
        ("@daily curl -H 'Authorization: Bearer abc' localhost", "the command seems to hold a secret"),
        ("@daily cd /srv && dueline ping a --only-if-watched -- ./a", "or it will not run the job"),
        ("@daily postgres pg_dump shop\n@daily ./b", '"postgres" is read as a program; if it is a user'),
        ("@daily ubuntu docker ps\n@daily ./b", '"ubuntu" is read as a program; if it is a user'),
        ("@daily root ./a\n@daily not-installed shop", 'line 2: "not-installed" is read as a user'),
        (r"@daily echo \\n", "two backslashes are read as one"),
    ],
)
def test_remarks(imported, text, remark):
    assert remark in imported(text).stderr


@pytest.mark.parametrize(
    ("command", "is_noted"),
    [
        ("test -e up || (./serve &)", True),
        ("./a & ./b", True),
        ("./a&./b", True),
        ("{ ./a & } >/dev/null", True),
        ("nohup ./a >log 2>&1 & echo $! >pid", True),
        ("bash -lc './serve &'", True),
        ("sh -c './serve&'", True),
        ('echo "$(./serve &)"', True),
        ("curl http://example.com/?a=1&b=2", True),
        ("curl 'http://example.com/?a=1&b=2' \"x & y\" \\& && ./b 2>&1 >&2 # this & that", False),
        ("echo $((5 & 3))", False),
    ],
)
def test_the_background_is_noted_wherever_it_is(imported, command, is_noted):
    assert ("leaves running" in imported(f"0 0 * * * {command}").stderr) == is_noted


def test_each_line_is_judged_for_a_user(imported):
    output = imported("0 2 * * * root /opt/a.sh\n0 3 * * * /opt/b.sh\n@daily python c.py\n@daily deployer /d")
    assert [table.get("queue") for table in output.schedules.values()] == ["root", None, None, "deployer"]
    assert [task["command"] for task in output.tasks.values()] == [
        "/opt/a.sh",
        "/opt/b.sh",
        "python c.py",
        "/d",
    ]
    for remark in ('1: "root" is read as a user', "2: names no user", "3: names no user", '4: "deployer" is'):
        assert f"note: line {remark}" in output.stderr
    assert 'line 2: "deployer" is read as a program' in imported("@daily /a\n@daily deployer /d").stderr


def test_a_file_of_supercronic(imported):
    text = "*/10 * * * * * * /opt/poll.sh\n30 2 * * * 2031 ./once\n0 0 */20 * Mon ./either +%F\nA=1\n"
    output = imported(text + "5 0 9 15W * ? * ./near\n0 12 * * * * ./noon\n0 0 9 * * Fri * ./friday")
    start = "2030-06-01T00:00:00-04:00"

    def firsts(name):
        zone = ZoneInfo("America/New_York")
        return [f"{datetime.fromtimestamp(t, zone):%y-%m-%d %T}" for t in output.times(name, start, 2)]

    assert {name: firsts(name) for name in output.schedules} == {
        "poll": ["30-06-01 00:00:10", "30-06-01 00:00:20"],
        "once": ["31-01-01 02:30:00", "31-01-02 02:30:00"],
        "either": ["30-06-03 00:00:00", "30-06-10 00:00:00"],
        "near": ["30-06-14 09:00:05", "30-07-15 09:00:05"],
        "noon": ["30-06-01 12:00:00", "30-06-02 12:00:00"],
        "friday": ["30-06-07 09:00:00", "30-06-14 09:00:00"],
    }
    assert (output.tasks["either"]["command"], output.tasks["poll"]["env"]) == ("./either +%F", {"A": "1"})
    assert output.schedules["poll"]["overlap"] == "skip"
    assert "read as supercronic reads it" in output.stderr
    assert imported("@daily date +%F", "--supercronic").tasks["date"]["command"] == "date +%F"
    assert "only supercronic" in refusal_of(*IN_NEW_YORK, "--no-supercronic", input=text)


def test_an_interval(imported):
    output = imported("@every 1h30m ./poll --all")
    assert output.times("poll", "2030-01-01T00:00Z", 2) == instants("2030-01-01T01:30Z", "2030-01-01T03:00Z")
    assert (output.tasks["poll"]["command"], "counts from 1970" in output.stderr) == ("./poll --all", True)


@pytest.mark.parametrize("ping", ["dueline ping db", "/opt/bin/dueline ping db --only-if-watched"])
def test_a_watched_job_keeps_its_name_and_loses_its_ping(imported, ping):
    assert imported(f"@daily {ping} -- ./dump --all").tasks["db"]["command"] == "./dump --all"


def test_a_day_in_lower_case_may_be_a_user(imported):
    assert imported("0 3 * * * sun ./a", "--system").schedules["a"]["queue"] == "sun"


def test_a_managed_job_keeps_its_name(imported):
    text = "# Puppet Name: log-rotate\nPATH=/bin\n@daily ./a\n#Ansible: check dirs\n@daily ./b\n"
    output = imported(text + "#Ansible: off\n#@daily ./off\n@daily ./c\n#Ansible: None\n@daily ./d")
    assert list(output.schedules) == ["log-rotate", "check dirs", "c", "d"]


def test_secrets_are_named_and_left_out(imported):
    secrets = dict.fromkeys(("PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "api_token", "MYSQL_PWD"), "hunter2")
    secrets |= dict.fromkeys(("DBPASS", "DBPWD", "LICENSEKEY", "GITHUB_PAT"), "hunter2")
    secrets["REPO"] = f"https://ghp_{'hunter2' * 3}@example.com/shop"
    secrets["DATABASE_URL"] = "postgres://shop:hunter2@db/shop"
    plain = {"PATH": "/bin", "TOKEN_FILE": "/etc/token", "KEYBOARD": "de", "SSH_KEY": "/home/a/.ssh/id"}
    plain |= {"BYPASS": "1", "PWD": "/srv", "TOKENIZERS_PARALLELISM": "false"}
    lines = [f"{name}={value}" for name, value in (secrets | plain).items()]
    output = imported("\n".join([*lines, "@daily ./a", "@daily ./b"]))
    assert [task["env"] for task in output.tasks.values()] == [plain, plain]
    assert [output.stderr.count(f"note: {name}: looks like a secret") for name in secrets] == [1] * 10
    assert "hunter2" not in output.stderr


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("H 2 * * * ./a", "Jenkins"),
        ("0 H/4 * * * ./a", "Jenkins"),
        ("0 0 12 * * MON ./a", "more than five time fields"),
        ("0 0 12 * * mon-fri ./a", "more than five time fields"),
        ("CRON_TZ=Asia/Tokyo 0 3 * * * ./a", "give each its own line"),
        ("TZ=UTC @daily ./a", "give each its own line"),
        ("0 9 * * * Europe/Berlin ./a", "write CRON_TZ=Europe/Berlin"),
        ("apiVersion: batch/v1\nkind: CronJob\n", "is a Kubernetes CronJob"),
        ("[Timer]\nOnCalendar=daily\n", "is a systemd timer"),
        ("SHELL=/bin/sh\n1\t5\tcron.daily\trun-parts /etc/cron.daily", "is an anacrontab"),
    ],
)
def test_another_format_is_named(text, advice):
    assert advice in refusal_of(*IN_NEW_YORK, input=text)


def test_all_bad_lines_are_named_at_once():
    text = "61 * * * * a\nhello\n0 0 12 * * ? a\n* * * * *\n@dialy a\n@daily %x\nCRON_TZ=Lisbon\n@daily a"
    problems = refusal_of(*IN_NEW_YORK, input=text).splitlines()
    causes = [
        "minute: expected 0 to 59",
        "expected NAME=VALUE",
        "more than five time fields",
        "and a command",
    ]
    causes += ['did you mean "@daily"', "no command before", 'CRON_TZ: "Lisbon" is unknown']
    assert len(problems) == len(causes)
    for problem, line, cause in zip(sorted(problems), (1, 2, 3, 4, 5, 6, 8), causes, strict=True):
        assert problem.startswith(f"standard input: line {line}: ")
        assert cause in problem


def test_other_bad_input(tmp_path):
    assert "cannot be read" in refusal_of("crontab", tmp_path / "none", "--timezone", "UTC")
    assert "--timezone: " in refusal_of("crontab", "-", "--timezone", "Mars", input=SAMPLE)
    assert "expected a user and a command" in refusal_of(*IN_NEW_YORK, "--system", input="@daily ./a")
    assert "line 1 is not valid UTF-8" in refusal_of(*IN_NEW_YORK, input="@daily é".encode("latin-1"))
