"""The README's journey of a lone file, as a reader would type it."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.checkout import ROOT
from support.hub import hub_in_thread
from support.projects import run_cli, snapshot

RESULT = """
if torch.cuda.is_available():
    x = torch.randn(2, 8, 33, 33, device="cuda") + 5
    torch.testing.assert_close(norm.forward(x), torch.nn.functional.instance_norm(x))
try:
    norm.forward(x=torch.ones(1, 1, 1))
except RuntimeError as error:
    print(error)
"""


@pytest.mark.slow
def test_a_lone_cuda_file_reaches_a_user_who_has_only_the_stock_client(tmp_path, one_architecture):
    readme, before = (ROOT / "README.md").read_text(), snapshot(ROOT / "examples")
    (command,) = re.findall(r"(?m)^hubkernels (publish examples/.*)", readme)
    code = readme.split("```python\n")[1].partition("```")[0]
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    done = run_cli(*shlex.split(command), cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert snapshot(ROOT / "examples") == before
    with hub_in_thread(tmp_path / "hub") as hub:
        program = [sys.executable, "-c", f"import sys; sys.modules['hubkernels'] = None\n{code}{RESULT}"]
        said = subprocess.check_output(program, env=hub.environment(), text=True)
        card = hub.api.hf_hub_download("me/instance-norm", "README.md", repo_type="kernel", revision="v1")
    assert "instance_norm needs a tensor on a GPU" in said
    card = Path(card).read_text()
    assert "def forward(x: torch.Tensor, eps: float = 1e-05) -> torch.Tensor:" in card
    assert "Normalizes each plane of x." in card
    assert "Its GPU code has never run" in card
    assert "Hopper" in card and "**CPU:**" not in card
