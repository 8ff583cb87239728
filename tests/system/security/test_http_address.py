from dueline.node.settings import DEFAULT_HTTP
from dueline.web.server import listen


def test_the_default_address_is_on_loopback_only():
    host = DEFAULT_HTTP.rpartition(":")[0]
    assert host == "127.0.0.1"
    with listen(f"{host}:0") as listener:
        assert listener.getsockname()[0] == host
