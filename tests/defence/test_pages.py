import pytest
from test_detector_docs import run_examples


@pytest.mark.parametrize(("page", "made"), [("harden.md", "hardened"), ("scan.md", "cleaned")])
def test_the_examples_run(page, made):
    assert run_examples(page)[made] is not None
