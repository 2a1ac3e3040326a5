import re
import runpy
from pathlib import Path

import treadle as wp
from treadle.hosting import builtin_signatures

DOCS = Path(__file__).parents[3] / "docs"


def test_the_reference_is_current():
    made = runpy.run_path(str(DOCS / "make_builtin_reference.py"))["reference"]()
    assert (DOCS / "builtins.md").read_text(encoding="utf-8") == made, "run python docs/make_builtin_reference.py"


def test_every_builtin_has_help():
    assert [name for name, (_, meaning) in builtin_signatures().items() if not meaning] == []


def test_the_examples_in_the_language_guide_run(load):
    text = "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "language.md").read_text(encoding="utf-8"), re.DOTALL))
    names = load(text, trust=True)
    assert names["points"].numpy()[:, 1].tolist() == [-1.0] * 1000
    assert names["up"] == wp.vec3(0, 1, 0)
