"""What a package that builds its extension only on request is told."""

import pytest
from support.projects import write_files

from hubkernels.sources.package import open_source
from hubkernels.wheel.remedies import switch_remedy


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (
            "if '--gpu' in sys.argv: flags = ['--use_fast_math']",
            "add `--config-settings=--build-option=--gpu`.",
        ),
        ("has_flag('--cuda_ext')", "add `--config-settings=--build-option=--cuda_ext`."),
        ("os.getenv('FORCE_CUDA'), os.environ.get('WITH_OPS', '0') == '1'", "request: set WITH_OPS=1."),
        ("on = os.environ['MY_EXT']", "request: set MY_EXT."),
        ("", "`--config-settings KEY=VALUE` passes one"),
    ],
)
def test_the_switches_of_setup_py_are_listed(tmp_path, script, said):
    assert said in switch_remedy(open_source(write_files(tmp_path, {"setup.py": script, "a.cu": ""})))


def test_plain_python_is_called_so(tmp_path):
    assert "plain Python" in switch_remedy(open_source(write_files(tmp_path, {"setup.py": ""})))
