"""What `zoo port` is given: finding the samples in it. None of them is run here."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from checkpoints.card import card_names
from checkpoints.errors import ZooError

MAX_SAMPLES = 100_000


@dataclass(frozen=True)
class Source:
    kind: Literal["hub", "factory", "program", "graphnet", "card"]
    location: str
    name: str

    @property
    def slug(self) -> str:
        """The name as a folder's and a Triton model's."""
        return re.sub(r"[^A-Za-z0-9_.-]+", "_", self.name).strip("._")[-150:] or "model"


def find_sources(texts: Sequence[str | Path]) -> list[Source]:
    found = list(dict.fromkeys(source for text in texts for source in _sources(str(text))))
    if len(found) > MAX_SAMPLES:
        raise ZooError(f"there are more than {MAX_SAMPLES:,} samples, the limit")
    seen: Counter[str] = Counter()
    for place, source in enumerate(found):
        seen[source.slug] += 1
        found[place] = replace(source, name=f"{source.name}-{seen[source.slug]}") if seen[source.slug] > 1 else source
    return found


def _sources(text: str) -> Iterator[Source]:
    path = Path(text).absolute()
    if text in card_names() or (path.is_file() and path.suffix == ".toml"):
        yield Source("card", text if text in card_names() else str(path), text.rpartition("/")[2].removesuffix(".toml"))
    elif path.is_file() and path.suffix != ".py":
        yield Source("program", str(path), path.stem)
    elif (path / "config.json").is_file():
        yield Source("hub", str(path), path.name)
    elif path.is_dir():
        folders = [file.parent for file in sorted(path.rglob("graph_net.json")) if _is_torch(file)]
        if not folders:
            raise ZooError(
                f'{text} holds no GraphNet sample: a folder with model.py, whose graph_net.json says "torch"'
            )
        yield from (Source("graphnet", str(f), str(f.relative_to(path)) if f != path else f.name) for f in folders)
    elif found := re.fullmatch(r"(.+):([A-Za-z_]\w*)", text):
        if found[1].endswith(".py") and not Path(found[1]).is_file():
            raise ZooError(f"{found[1]} does not exist")
        yield Source(
            "factory", f"{Path(found[1]).absolute()}:{found[2]}" if found[1].endswith(".py") else text, found[2]
        )
    elif re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text) and not text.endswith((".pt2", ".py")):
        yield Source("hub", text, text)
    else:
        raise ZooError(
            f"{text} is not a Hugging Face name (owner/model), a module:function, a saved program or a folder"
        )


def _is_torch(file: Path) -> bool:
    try:
        return bool(json.loads(file.read_bytes())["framework"].lower() in ("torch", "pytorch"))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return True  # it fails as a sample, and is counted
