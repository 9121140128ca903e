import os

import pytest

from tests.released.releases import RELEASES, Release, is_in_history


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """Each release's own code."""
    commit = request.param
    if not is_in_history(commit):
        give_up = pytest.fail if os.environ.get("ZOO_REQUIRE_TEST_DATA") else pytest.skip
        give_up(f"needs the release {commit} in git's history: use a full clone, or `git fetch --unshallow`")
    return Release.unpack(commit, tmp_path_factory.mktemp(commit))
