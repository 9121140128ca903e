"""What is said of a source that cannot be ported, and which folder each source gets."""

import random
from pathlib import Path

import pytest
import torch
import transformers
from torch import nn

from checkpoints.errors import ZooError
from zoo.porting.originals import from_factory, load_original
from zoo.porting.sources import find_sources


def slugs_of(names):
    files = [Path(str(place), f"{name}.pt2") for place, name in enumerate(names)]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.touch()
    return [source.slug for source in find_sources(files)]


def test_a_namesake_takes_the_next_number_that_is_free():
    assert slugs_of(["a", "a", "a-2", "a"]) == ["a", "a-3", "a-2", "a-4"]


@pytest.mark.parametrize("seed", range(20))
def test_no_two_samples_share_a_folder(seed):
    names = random.Random(seed).choices(["a", "a-2", "a-3", "a-2-2", "a.", "模型", "网络", "model", "-2"], k=8)
    assert len(set(slugs_of(names))) == 8


def test_a_mistyped_path_is_not_only_blamed_on_the_network(monkeypatch):
    def unreachable(name, **options):
        raise OSError("no connection")

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", unreachable)
    with pytest.raises(ZooError, match=r"mine/typo is no file or folder here, and .* no connection"):
        load_original(find_sources(["mine/typo"])[0])


def test_weights_alone_are_told_from_a_program():
    torch.save(nn.Linear(2, 2).state_dict(), "weights.pth")
    with pytest.raises(ZooError, match=r"weights\.pth does not load as a program from torch\.export\.save"):
        load_original(find_sources(["weights.pth"])[0])


def test_what_the_export_cannot_follow_is_named_by_its_line():
    class Packed(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(4, 4)
            self.register_buffer("scale", torch.ones(()))

        def forward(self, x, lengths):
            return self.lstm(nn.utils.rnn.pack_padded_sequence(x * self.scale.item(), lengths))[1]

    original = from_factory((Packed(), (torch.randn(5, 2, 4), torch.tensor([5, 3]))))
    with pytest.raises(ZooError, match=r"torch\.export cannot follow the model at test_sources\.py:\d+: "):
        original.exported()
