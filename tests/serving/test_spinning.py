"""How long a served model's idle threads spin."""

import os

import pytest

from serving.cpu import spin_briefly


@pytest.mark.parametrize(
    ("given", "milliseconds"),
    [
        ({}, "1"),
        ({"KMP_BLOCKTIME": "50"}, "50"),
        ({"OMP_WAIT_POLICY": "active"}, None),
        ({"ZOO_CPU_TUNING": "0"}, None),
    ],
)
def test_the_users_own_setting_is_kept(monkeypatch, given, milliseconds):
    monkeypatch.setattr(os, "environ", dict(given))
    spin_briefly()
    assert os.environ.get("KMP_BLOCKTIME") == milliseconds
