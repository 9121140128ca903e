import pytest

from checkpoints.atomic import replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    target = tmp_path / "a"
    target.write_text("old")
    with pytest.raises(OSError, match="No space") as caught, replacing(target) as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert caught.value.filename == str(target)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]
