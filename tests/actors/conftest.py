from tests.node.leases.conftest import cluster  # noqa: F401
from tests.store.conftest import opened, place, store  # noqa: F401
