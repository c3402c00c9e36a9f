import pytest

pytest.register_assert_rewrite("tests.harness", "tests.packages", "tests.parca")


@pytest.fixture
def recording(tmp_path):
    return tmp_path / "test.gputap"
