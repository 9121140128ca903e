"""The cheapest real run of each command with --json, and the keys that it prints."""

import json
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support import ZOO

FACTORY = """
import torch

def doubling():
    layer = torch.nn.Linear(4, 4, bias=False)
    layer.weight.data = 2 * torch.eye(4)
    return layer, torch.linspace(-1, 1, 8).reshape(2, 4)
"""
ONE_BENCHMARK = "Files.*load"
# Objects whose keys are data, such as the names of files.
MAPPINGS = ("differences", "reasons", "smoke", "tried")


@dataclass(frozen=True)
class Invocation:
    arguments: str
    after: str | None = None
    """The invocation whose files this one reads."""
    quick: bool = False
    runs_until_stopped: bool = False


INVOCATIONS = {
    "list": Invocation("list", quick=True),
    "fetch": Invocation("fetch tiny.toml", quick=True),
    "inspect": Invocation("inspect tiny.safetensors", quick=True),
    "convert": Invocation("convert tiny.safetensors tiny.pdparams", quick=True),
    "validate, with an unreadable file": Invocation("validate tiny.toml --data damaged --out first", quick=True),
    "compare, undecided": Invocation("compare first first", after="validate, with an unreadable file", quick=True),
    "compare, passing": Invocation("compare first first --margin 0.5", after="validate, with an unreadable file"),
    "validate, against a baseline": Invocation(
        "validate changed.toml --data damaged --baseline first --diagnose --out second",
        after="validate, with an unreadable file",
    ),
    "compare, with changes": Invocation("compare first second --margin 1", after="validate, against a baseline"),
    "predict, with an unreadable file": Invocation("predict tiny.toml photos/ant/00.jpg damaged/ant/empty.jpg"),
    "check": Invocation("check tiny.toml --data damaged"),
    "train": Invocation("train tiny.toml --data photos --out trained --steps 1 --batch-size 2"),
    "export": Invocation("export tiny.toml models --no-ensemble"),
    "inspect, an export": Invocation("inspect models/tiny/1", after="export"),
    "serve": Invocation(
        "serve --model-repository models --http-port 0 --grpc-port 0 --metrics-port 0",
        after="export",
        runs_until_stopped=True,
    ),
    "serve --check": Invocation("serve --check --model-repository models", after="export"),
    "tune": Invocation("tune tiny.toml --model-repository tuned --budget 0"),
    "upgrade": Invocation("upgrade current current --card tiny.toml --only outputs"),
    "port": Invocation("port factory.py:doubling"),
    "doctor": Invocation("doctor --ops --models --card tiny.toml"),
    "bench run": Invocation(f"bench run --quick --paddle current --select {ONE_BENCHMARK} --out history"),
    "bench report": Invocation("bench report history", after="bench run"),
    "bench peers": Invocation("bench peers --select 'against decoding all' --budget 0"),
}


def key_paths(value, place="$"):
    """The keys of each object in a JSON value, by its place: "$" is the root, and "[]" any item of a list."""
    if isinstance(value, list):
        children = [(f"{place}[]", item) for item in value]
        keys = {}
    elif isinstance(value, dict):
        children = [(f"{place}.{key}", item) for key, item in value.items() if key not in MAPPINGS]
        keys = {place: list(value)}
    else:
        return {}
    for child_place, child in children:
        for inner_place, names in key_paths(child, child_place).items():
            keys[inner_place] = list(dict.fromkeys([*keys.get(inner_place, []), *names]))
    return keys


class Workspace:
    """A folder that has tiny.toml, its weights and photos/, in which each invocation runs at most once."""

    def __init__(self, folder, environment=None):
        self.folder = Path(folder)
        self.environment = environment
        self._outputs = {}
        self._write_other_inputs()

    def _write_other_inputs(self):
        """Inputs that fill the lists which a healthy run leaves empty."""
        shutil.copytree(self.folder / "photos", self.folder / "damaged")
        (self.folder / "damaged/ant/empty.jpg").touch()
        card = (self.folder / "tiny.toml").read_text()
        assert "divisor = 255.0" in card
        (self.folder / "changed.toml").write_text(card.replace("divisor = 255.0", "divisor = 1.0"))
        (self.folder / "factory.py").write_text(FACTORY)

    def output(self, name):
        """The verdict, the exit code and the JSON keys of an invocation."""
        if name not in self._outputs:
            invocation = INVOCATIONS[name]
            if invocation.after:
                self.output(invocation.after)
            self._outputs[name] = self._run(invocation)
        return self._outputs[name]

    def _run(self, invocation):
        command = [ZOO, *shlex.split(invocation.arguments), "--json"]
        log = self.folder / "stderr.log"
        with log.open("w") as stderr:
            process = subprocess.Popen(
                command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, stderr=stderr, text=True
            )
        with process:
            try:
                printed = read_one_object(process.stdout) if invocation.runs_until_stopped else process.stdout.read()
                if invocation.runs_until_stopped:
                    process.terminate()
                exit_code = process.wait(60)
            finally:
                process.terminate()
        assert printed and "Traceback" not in log.read_text(), log.read_text()
        result = json.loads(printed)
        verdict = result.get("verdict") if isinstance(result, dict) else None
        return {"verdict": verdict, "exit code": exit_code, "keys": key_paths(result)}


def read_one_object(stream):
    """The text of a JSON object that holds no other."""
    text = ""
    for line in stream:
        text += line
        if line.rstrip().endswith("}"):
            break
    return text
