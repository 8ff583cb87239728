from tests.cli.conftest import _own_folder_and_settings, client, namespace, scripted, shared_node  # noqa: F401
