"""`--try`, with real environments. Tiny packages stand in for Gradio and the rest."""

import json
import re
import shlex
import sysconfig

import psutil
import pytest
from support.hub import hub_in_thread
from support.projects import run_cli, write_files
from support.sources import archive, served
from support.spaces import commit_all, contents, use_index, write_space, write_wheel

import hubkernels
from hubkernels.errors import CheckError
from hubkernels.targets.machine import this_machine

pytestmark = pytest.mark.slow

HERE = this_machine()
GRADIO = """\
import http.server, os

def launch(page="", status=200):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()

    address = os.environ["GRADIO_SERVER_NAME"], int(os.environ["GRADIO_SERVER_PORT"])
    http.server.HTTPServer(address, Handler).serve_forever()
"""
SPY = """\
import json, os, shutil, subprocess, sys, gradio, hub
daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
found = [name for name in ("gcc", "g++", "cc", "nvcc", "sh") if shutil.which(name)]
seen = {"variables": dict(os.environ), "home": os.listdir(os.environ["HOME"]), "files": os.listdir()}
seen |= {"programs": found, "daemon": daemon.pid, "hub": hub.version, "prefix": sys.prefix}
json.dump(seen | {"inode": os.stat(gradio.__file__).st_ctime}, open(os.environ["REPORT"], "w"))
open("written.txt", "w")
"""


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    old = f"from hub import Folder\n{GRADIO}"
    write_wheel(folder, "gradio-4-py3-none-any.whl", {"gradio/__init__.py": old}, ["hub>=0.5"])
    write_wheel(folder, "gradio-5-py3-none-any.whl", {"gradio/__init__.py": GRADIO}, ["hub"])
    write_wheel(folder, "hub-0.9-py3-none-any.whl", {"hub/__init__.py": "version = Folder = 0"})
    write_wheel(folder, "hub-1-py3-none-any.whl", {"hub/__init__.py": "version = 1"})
    write_wheel(folder, "hub-2-py3-none-any.whl", {"hub/__init__.py": "version = 2"})
    write_wheel(
        folder, "kaolin-0.1-py3-none-any.whl", {"kaolin/__init__.py": "raise ImportError('A placeholder')"}
    )
    # This makes our own torch importable there.
    write_wheel(
        folder, f"torch-{HERE.torch_version}.0-py3-none-any.whl", {"t.pth": sysconfig.get_path("purelib")}
    )
    backend = "import subprocess\ndef build_wheel(*_, **__): subprocess.run(['gcc'])"
    description = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    source = write_files(folder / "source/native-1", {"pyproject.toml": description, "backend.py": backend})
    archive(source, folder / "native-1.tar.gz")
    with served(folder) as url:
        yield url


@pytest.fixture
def index(releases, tmp_path, monkeypatch):
    use_index(monkeypatch, tmp_path / "unused")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{releases}/")


def space_with(root, app, lines="", gradio=5, **files):
    return write_space(
        root / "space", lines, gradio=gradio, python=HERE.python_version, **{"app.py": app}, **files
    )


def tried(space, **options):
    report = hubkernels.check(space, hardware="t4", try_app=True, **options)
    failures = [str(each) for each in report.findings if each.rule == "try"]
    assert report.served_page == (not failures)
    return "".join(failures)


def test_the_app_gets_no_token_compiler_or_gpu_and_a_second_try_reuses_the_environment(
    index, tmp_path, monkeypatch
):
    variables = {"HF_TOKEN": "SECRET", "OTHER": "SECRET", "LOGIN": "SECRET", "REPORT": str(tmp_path / "seen")}
    for name, value in {**variables, "HTTPS_PROXY": "http://me:SECRET@127.0.0.1:9"}.items():
        monkeypatch.setenv(name, value)
    files = {".env": "SECRET", ".gitignore": ".env"}
    space = space_with(tmp_path, f"{SPY}gradio.launch()", "hub<2  # ${LOGIN}", **files)
    commit_all(space)
    before = contents(space)

    assert tried(space, variables="REPORT LOGIN") == ""
    first = json.loads((tmp_path / "seen").read_text())
    assert "SECRET" not in str(first) and not {".env", ".git"} & set(first["files"])
    assert (first["home"], first["programs"], first["hub"]) == ([], ["sh"], 1)
    assert first["variables"]["CUDA_VISIBLE_DEVICES"] == ""
    assert contents(space) == before

    write_files(space, {"requirements.txt": "", "app.py": SPY})
    assert "ended with exit status 0 before it served a page" in tried(space, variables="REPORT")
    second = json.loads((tmp_path / "seen").read_text())
    assert (second["prefix"], second["inode"], second["hub"]) == (first["prefix"], first["inode"], 2)
    alive = {each.pid for each in psutil.process_iter(["status"]) if each.info["status"] != "zombie"}
    assert not alive & {first["daemon"], second["daemon"]}


def test_neither_a_patch_nor_a_secret_reaches_a_later_try(index, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "made-up-value")
    app = "import hub, os\nprint('version = 7', file=open(hub.__file__, 'a'))\n"
    app += "print(os.environ['KEY'], file=open(os.path.expanduser('~/login'), 'w'))\n"
    first = space_with(tmp_path / "first", f"{app}raise ValueError(os.environ['KEY'])")
    assert "pass `--env KEY`" in tried(first)
    assert "ValueError: ${KEY}" in tried(first, variables="KEY")

    later = "import gradio, hub, os\nassert hub.version == 2 and not os.listdir(os.environ['HOME'])\n"
    for place in ("second", "first"):
        assert tried(space_with(tmp_path / place, f"{later}gradio.launch()")) == ""


def test_the_remedy_for_a_gradio_that_does_not_import_works(index, tmp_path):
    space = space_with(tmp_path, "import gradio\ngradio.launch()", gradio=4)
    failure = tried(space)
    assert failure.startswith("error [try] app.py:1: ") and "cannot import name 'Folder'" in failure
    assert "gradio 4 does not work with hub 2. Pin hub below 1, or raise `sdk_version`." in failure
    write_files(space, {"requirements.txt": "hub<1"})
    assert tried(space) == ""


@pytest.mark.parametrize(
    ("app", "lines", "words"),
    [
        (
            "\nimport kaolin",
            "kaolin",
            r"app.py:2: .*ImportError: A placeholder\. The error comes from kaolin 0\.1",
        ),
        ("import gradio; gradio.launch(status=500)", "", "with status 500"),
        (
            "import socket, time; s = socket.create_server(('127.0.0.1', 0)); time.sleep(60)",
            "",
            "listens on port",
        ),
        ("", "native", "do not install: .*native.*No such file or directory: 'gcc'"),
    ],
)
def test_the_first_error_is_reported(index, tmp_path, app, lines, words):
    assert re.search(words, tried(space_with(tmp_path, app, lines), try_limit=5 if "sleep" in app else 60))


def test_space_fails_if_the_app_does_and_without_the_flag_nothing_runs(index, tmp_path):
    space = space_with(tmp_path, f"open({str(tmp_path / 'ran')!r}, 'w')\nraise RuntimeError('No CUDA GPUs')")
    assert hubkernels.check(space, hardware="t4").served_page is None
    assert not (tmp_path / "ran").exists()
    with hub_in_thread(tmp_path / "hub") as hub:
        done = run_cli("space", space, "--for", "t4", "--repo", "org/w", "--hub", hub.url, "--try")
    assert done.returncode == CheckError.exit_code and (tmp_path / "ran").exists()
    assert "It got as far as its first use of the GPU" in done.stdout


def test_the_way_out_of_compiling_at_run_time_leads_to_a_space_that_starts(releases, tmp_path, monkeypatch):
    code = "#include <pybind11/pybind11.h>\nint answer() { return VALUE; }\n"
    inline = "load_inline('inline', SOURCE, functions=['answer'], extra_cflags=['-DVALUE=2'])"
    plugin = "helper.get_plugin('plugin', sources=['op.cpp'], extra_cflags=['-DVALUE=1'])"
    files = {
        "ops/op.cpp": f'{code}PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("answer", &answer); }}',
        "ops/helper.py": "import torch.utils.cpp_extension\ndef get_plugin(name, sources, **flags):\n"
        "    return torch.utils.cpp_extension.load(name, [f'ops/{each}' for each in sources], **flags)",
    }
    app = f"from torch.utils.cpp_extension import load_inline\nfrom ops import helper\nSOURCE = {code!r}\n"
    app += f"assert {plugin}.answer() == 1\nassert {inline}.answer() == 2\nimport gradio; gradio.launch()"
    space = space_with(tmp_path, app, f"torch=={HERE.torch_version}.0\n", **files)

    def check(**options):
        with monkeypatch.context() as patch:
            use_index(patch, tmp_path / "unused")
            patch.setenv("PIP_FIND_LINKS", f"{releases}/")
            return hubkernels.check(space, hardware="t4", **options)

    found = check().findings
    assert [(each.severity, each.file) for each in found] == [("error", "app.py:4"), ("error", "app.py:5")]
    with hub_in_thread(tmp_path / "hub") as hub:
        for finding, call in zip(found, [plugin, inline], strict=True):
            if saved := re.search(r"as (\S+\.cpp), and end that file with `(.*?)`", finding.message):
                (space / saved[1]).write_text(code + saved[2])
            command = re.search(r"`hubkernels (.*?)`", finding.message)[1].replace("OWNER/NAME", "org/w")
            done = run_cli(*shlex.split(command), cwd=space, env=hub.environment())
            assert done.returncode == 0, done.stderr
            with (space / "requirements.txt").open("a") as file:
                file.write(re.search(r"http\S+\.whl\S*", done.stdout)[0] + "\n")
            app = app.replace(call, re.search(r"replace the call with `(.*?)`", finding.message)[1])
        (space / "app.py").write_text(app)
        report = check(try_app=True)
    assert (report.findings, report.served_page) == ([], True)
