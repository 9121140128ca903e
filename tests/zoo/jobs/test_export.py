import resource
from pathlib import Path

import pytest

import zoo
from tests.support import card_file, refusal


@pytest.mark.oldest
@pytest.mark.slow
@pytest.mark.parametrize("is_new", [True, False])
def test_an_export_that_the_disk_cuts_short_is_not_published(tiny, is_new):
    if not is_new:
        zoo.export(tiny, "models")
    before = set(Path().glob("models/[!.]*/**/*"))
    limit = 40 << 10
    assert tiny.source.path.stat().st_size > limit
    error = refusal(
        "export",
        card_file(tiny),
        "models",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert "does not read back as it was written" in error
    assert set(Path().glob("models/*/**/*")) == before
