import pytest

from dueline.broker.transport import BrokerError
from dueline.node.dev import rabbitmq_installation
from dueline.node.dev.rabbitmq_installation import Installation, find_rabbitmq


def install(home, scripts, erlang="bin"):
    for program in (home / scripts / "rabbitmq-server", home / erlang / "erl", home / erlang / "epmd"):
        program.parent.mkdir(parents=True, exist_ok=True)
        program.touch(mode=0o755)
    return Installation(home / scripts, (home / erlang).resolve())


@pytest.fixture(autouse=True)
def empty_machine(monkeypatch, tmp_path):
    monkeypatch.delenv("DUELINE_RABBITMQ_HOME", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    monkeypatch.setenv("PATH", str(tmp_path / "generic/sbin"))
    monkeypatch.setattr(rabbitmq_installation, "_SYSTEM_HOMES", (tmp_path / "usr", tmp_path / "opt/rabbitmq"))


def test_each_place_is_preferred_to_those_before_it(monkeypatch, tmp_path):
    assert find_rabbitmq() is None
    for home, scripts, erlang in [
        ("generic", "sbin", "bin"),
        ("opt/rabbitmq", "sbin", "../erlang@27/bin"),
        ("usr", "sbin", "bin"),
        ("usr", "lib/rabbitmq/bin", "bin"),
        ("conda", "lib/rabbitmq/sbin", "bin"),
        ("cache/dueline/rabbitmq", "lib/rabbitmq/sbin", "bin"),
    ]:
        assert install(tmp_path / home, scripts, erlang) == find_rabbitmq()
    monkeypatch.setenv("DUELINE_RABBITMQ_HOME", str(tmp_path / "chosen"))
    assert install(tmp_path / "chosen", "sbin") == find_rabbitmq()


def test_a_wrong_choice_is_an_error_even_if_there_is_another_copy(monkeypatch, tmp_path):
    install(tmp_path / "conda", "lib/rabbitmq/sbin")
    monkeypatch.setenv("DUELINE_RABBITMQ_HOME", str(tmp_path / "typo"))
    with pytest.raises(BrokerError, match=r"DUELINE_RABBITMQ_HOME is .*typo"):
        find_rabbitmq()
