"""What `zoo port` is given: finding the samples in it. None of them is run here."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from checkpoints.card import card_names
from checkpoints.errors import ZooError

MAX_SAMPLES = 100_000
_FACTORY = re.compile(r"(?P<module>.+):(?P<function>[A-Za-z_]\w*)")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class PortSource:
    """Where one sample comes from."""

    kind: Literal["hub", "factory", "program", "graphnet", "card"]
    location: str
    """An absolute path, a module:function, or the name of a card or of a Hugging Face model."""
    name: str
    """The sample's name in the results."""

    @property
    def in_corpus(self) -> Path | None:
        """A GraphNet sample's path below the folder `samples`, such as timm/resnet18, if it lies in one."""
        path = Path(self.location)
        corpus = next((folder for folder in path.parents if folder.name == "samples"), None)
        return path.relative_to(corpus) if corpus and self.kind == "graphnet" else None

    @property
    def origin(self) -> str:
        """What the report groups it under: a GraphNet sample's library, such as "timm", or else its kind."""
        if self.kind != "graphnet":
            return self.kind
        if self.in_corpus and len(self.in_corpus.parts) > 1:
            return self.in_corpus.parts[0]
        return Path(self.location).parent.name

    @property
    def slug(self) -> str:
        """The name as a folder's and a Triton model's."""
        safe = re.sub(r"[^A-Za-z0-9_.-]+", "_", self.name).strip("._")
        return safe[-150:] or "model"


def find_sources(texts: Sequence[str | Path]) -> list[PortSource]:
    """Every sample that `texts` name, in their order and each once."""
    named = [source for text in texts for source in _sources(str(text))]
    sources = list(dict.fromkeys(named))
    if len(sources) > MAX_SAMPLES:
        raise ZooError(f"there are more than {MAX_SAMPLES:,} samples, the limit")
    return _number_namesakes(sources)


def _number_namesakes(sources: list[PortSource]) -> list[PortSource]:
    """The second sample that would take the folder NAME becomes NAME-2, or the next that is no other sample's."""
    taken = {source.slug for source in sources}
    last_number: Counter[str] = Counter()
    numbered = []
    for source in sources:
        last_number[source.slug] += 1
        if last_number[source.slug] == 1:
            numbered.append(source)
            continue
        while (renamed := replace(source, name=f"{source.name}-{last_number[source.slug]}")).slug in taken:
            last_number[source.slug] += 1
        taken.add(renamed.slug)
        numbered.append(renamed)
    return numbered


def _sources(text: str) -> list[PortSource]:
    path = Path(text).absolute()
    if text in card_names():
        return [PortSource("card", text, text)]
    if path.is_file() and path.suffix == ".toml":
        return [PortSource("card", str(path), path.stem)]
    if path.is_file() and path.suffix != ".py":
        return [PortSource("program", str(path), path.stem)]
    if (path / "config.json").is_file():
        return [PortSource("hub", str(path), path.name)]
    if path.is_dir():
        return _graphnet_samples(text, path)
    if factory := _FACTORY.fullmatch(text):
        return [_factory(factory["module"], factory["function"])]
    if _HUB_NAME.fullmatch(text) and not text.endswith((".pt2", ".py")):
        return [PortSource("hub", text, text)]
    raise ZooError(f"{text} is not a Hugging Face name (owner/model), a module:function, a saved program or a folder")


def _factory(module: str, function: str) -> PortSource:
    if module.endswith(".py"):
        if not Path(module).is_file():
            raise ZooError(f"{module} does not exist")
        module = str(Path(module).absolute())
    return PortSource("factory", f"{module}:{function}", function)


def _graphnet_samples(text: str, root: Path) -> list[PortSource]:
    folders = [file.parent for file in sorted(root.rglob("graph_net.json")) if _is_torch(file)]
    if not folders:
        raise ZooError(f'{text} holds no GraphNet sample: a folder with model.py, whose graph_net.json says "torch"')
    sources = []
    for folder in folders:
        name = folder.name if folder == root else str(folder.relative_to(root))
        sources.append(PortSource("graphnet", str(folder), name))
    return sources


def _is_torch(file: Path) -> bool:
    try:
        framework = json.loads(file.read_bytes())["framework"].strip().lower()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return True  # it fails as a sample, and is counted
    return framework in ("torch", "pytorch")
