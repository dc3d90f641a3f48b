import pytest

pytest.register_assert_rewrite("harness", "stories")


@pytest.fixture
def template():
    from harness.template import Template

    return Template()
