from tests.sdk.conftest import client, node, scripted  # noqa: F401
