"""What an exported repository holds on to."""

import json
from pathlib import Path

import pytest

import zoo
from tests.support import python


def test_a_repository_takes_a_re_export_after_the_recipe_has_gained_a_field(tiny):
    zoo.export(tiny, "r")
    file = Path("r/tiny/recipe.json")
    stored = json.loads(file.read_text())
    del stored["recipe"]["channels"]  # as if written before it existed
    file.write_text(json.dumps(stored))
    assert zoo.export(tiny, "r").version == 2
    with pytest.raises(zoo.ZooError, match="another recipe"):
        zoo.export(tiny.model_copy(update={"recipe": tiny.recipe.model_copy(update={"channels": "bgr"})}), "r")
    file.write_text(json.dumps(stored | {"format_version": 3}))
    with pytest.raises(zoo.ZooError, match="from a newer release"):
        zoo.export(tiny, "r")


def test_the_preprocessor_needs_only_what_the_ensemble_extra_installs():
    code = """
        import json, sys, types
        sys.modules.update(dict.fromkeys(["cv2", "jinja2", "matplotlib", "paddle", "pandas", "psutil", "scipy"]))
        sys.modules["triton_python_backend_utils"] = types.ModuleType("only Triton's own process has this")
        from zoo.deployment.preprocess import TritonPythonModel
        print(json.dumps(TritonPythonModel.__name__))
    """
    assert python(code) == "TritonPythonModel"
