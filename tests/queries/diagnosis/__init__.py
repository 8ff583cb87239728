import pytest

pytest.register_assert_rewrite("tests.queries.diagnosis.helpers")
