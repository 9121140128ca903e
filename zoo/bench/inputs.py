"""The files that workloads read: generated once and kept in the cache, or the user's own."""

from itertools import islice
from pathlib import Path

from filelock import FileLock

from checkpoints.atomic import replacing
from checkpoints.download import cache_folder
from zoo.data.media import DataError
from zoo.data.synthetic import write_clips, write_photos
from zoo.data.walking import walk_media

MOST_FILES = 512
_GENERATION = 1  # a change to the generators needs a new folder, and new benchmark versions


def input_files(video: bool, data: Path | None = None) -> list[Path]:
    """Some of the images or clips under `data`. Generated ones stand in for a kind that it lacks."""
    if data is not None:
        if not data.exists():
            raise DataError(f"the data folder {data} does not exist")
        root = data.absolute() if data.is_dir() else data.absolute().parent
        files = [root / file for file in sorted(islice(walk_media(root, video), MOST_FILES))]
        if files and files[0].is_file():  # a folder of images is not taken for a folder of frames
            return files
    folder = cache_folder() / "inputs" / f"{'clips' if video else 'photos'}-{_GENERATION}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(".lock")):
        if not folder.exists():
            with replacing(folder) as draft:
                if video:
                    write_clips(draft, 4)
                else:
                    write_photos(draft, 64)
    return sorted(folder.iterdir())
