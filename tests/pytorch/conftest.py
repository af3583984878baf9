import pytest

pytest.register_assert_rewrite("comparison", "exported", "twins")
