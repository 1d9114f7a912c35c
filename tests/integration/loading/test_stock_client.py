"""The installed `kernels` is the reference for how dependencies resolve and for what a load checks."""

import itertools
import logging
import subprocess
import sys
from importlib.util import find_spec

import kernels
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.releases import REPO, client_of, put, write_build

from hubkernels import get_kernel
from hubkernels.client.load import load_folder
from hubkernels.errors import LoadError
from hubkernels.hub.kernels_internals import private_module

CHECKS_FILES = not kernels.__version__.startswith("0.17.")
SOURCE = """
from kernels import get_kernel_dep
TREE = ({label!r}, [get_kernel_dep(repo).TREE for repo in {repos!r}])
"""


def put_depending(hub, repo, version, needs, **more):
    """A kernel whose TREE shows what it was given. `needs` has a version or a revision for each repo."""
    depends = [
        {"repo-id": name, "version" if isinstance(wanted, int) else "revision": wanted}
        for name, wanted in needs.items()
    ]
    source = SOURCE.format(label=f"{repo} v{version}", repos=list(needs))
    return put(hub, source, repo=repo, version=version, **{"kernel-depends": depends}, **more)


def forget_imports():
    """Both clients reuse an imported kernel, which would hide that one of them resolves it wrongly."""
    for loaded in kernels.get_loaded_kernels():
        if loaded.metadata.id.startswith("_tiny_"):
            sys.modules.pop(loaded.metadata.id, None)


@pytest.mark.parametrize("cache", ["cache", "a:b=c"])
def test_each_kernel_of_a_diamond_gets_its_own_version(hub, tmp_path, cache):
    for version, user in [(1, "org/a"), (2, "org/b")]:
        put_depending(hub, "org/op", version, {})
        put_depending(hub, user, 1, {"org/op": version})
    put_depending(hub, "org/top", 1, {"org/a": 1, "org/b": 1})
    forget_imports()
    with client_of(hub.url, tmp_path / cache):
        assert get_kernel("org/top").TREE == (
            "org/top v1",
            [("org/a v1", [("org/op v1", [])]), ("org/b v1", [("org/op v2", [])])],
        )


def outcome(load, *arguments, **options):
    forget_imports()
    try:
        return load(*arguments, **options).TREE
    except Exception as error:
        assert load is not get_kernel or isinstance(error, LoadError)
        return next(word for word in ("cycl", "trust") if word in str(error).lower())


@st.composite
def graphs(draw):
    """What each version of three kernels needs. Few needs point back, so that most graphs have no cycle."""
    names, graph = ["a", "b", "c"], {}
    for place, name in enumerate(names):
        for version in (1, 2) if place else (1,):
            choices = names[1:] if draw(st.integers(0, 5)) == 5 else names[place + 1 :]
            wanted = st.sampled_from([1, 2, "v1", "v2"])
            graph[name, version] = {each: draw(wanted) for each in choices if draw(st.integers(0, 3)) < 3}
    return graph


numbers = itertools.count()


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(graphs(), st.sampled_from(["org", "org", "stranger"]), st.sampled_from([False, True, "listed"]))
def test_dependencies_resolve_as_in_the_stock_client(hub, graph, owner_of_c, trust):
    number = next(numbers)
    repos = {"a": f"org/a{number}", "b": f"org/b{number}", "c": f"{owner_of_c}/c{number}"}
    for (name, version), needs in graph.items():
        put_depending(hub, repos[name], version, {repos[each]: wanted for each, wanted in needs.items()})
    options = {"version": 1, "trust_remote_code": [repos["c"]] if trust == "listed" else trust}
    assert outcome(get_kernel, repos["a"], **options) == outcome(kernels.get_kernel, repos["a"], **options)


def test_a_cycle_is_refused(hub):
    put_depending(hub, "org/a", 1, {"org/b": 1})
    put_depending(hub, "org/b", 1, {"org/a": 1})
    with pytest.raises(LoadError, match="cycle: org/a -> org/b -> org/a"):
        get_kernel("org/a", version=1)


def findings(load, caplog):
    """What the stock client's checks warned of, and the error that ended the load."""
    forget_imports()
    caplog.clear()
    try:
        error = None if load(REPO, version=1) else "no module"
    except LoadError as ours:
        error = repr(ours.__cause__)
    except Exception as stock:
        error = repr(stock)
    warnings = [each for each in caplog.records if each.levelno >= logging.WARNING]
    return {each.getMessage() for each in warnings if each.name.startswith("kernels")}, error


BUILDER = {"version": "1", "commit": "a" * 40, "dirty": True}
FLAWS = {
    "needs a newer client": ({"kernels-minver": "99.0.0"}, "requires kernels>=99"),
    "needs an unknown package": ({"python-depends": ["no-such-package"]}, "no-such-package"),
    "no digest": ({"digest": None}, "does not record a digest"),
    "wrong digest": ({"digest": {"algorithm": "sha256", "files": {}}}, "do not match the digest"),
    "dirty": ({"provenance": {"kernel-builder": BUILDER}}, "dirty git tree"),
    "unsigned": ({}, "not signed"),
    "bad signature": ({"files": {"metadata.json.sigstore": "{}"}}, "signature bundle is invalid"),
}


@pytest.mark.parametrize("flawed", ["kernel", "dependency"])
@pytest.mark.parametrize("flaw", FLAWS)
def test_a_load_makes_the_stock_clients_checks(hub, flaw, flawed, caplog):
    if "sign" in flaw and not find_spec("sigstore"):
        pytest.skip("needs sigstore")
    if ("sign" in flaw or "digest" in flaw) and not CHECKS_FILES:
        pytest.skip("this `kernels` has no such check")
    metadata, message = FLAWS[flaw]
    if flawed == "kernel":
        put_depending(hub, REPO, 1, {}, **metadata)
    else:
        put_depending(hub, "org/base", 1, {}, **metadata)
        put_depending(hub, REPO, 1, {"org/base": 1})
    cold, warm = findings(get_kernel, caplog), findings(get_kernel, caplog)
    assert cold == warm == findings(kernels.get_kernel, caplog)
    assert message in str(cold)


def test_a_folder_loads_and_a_changed_one_does_not(tmp_path):
    variant = write_build(tmp_path, "VALUE = 'folder'") / "build" / "torch-universal"
    assert load_folder(tmp_path).VALUE == "folder"
    (variant / "extra.py").touch()
    with pytest.raises(LoadError, match="do not match the digest"):
        load_folder(tmp_path)


def test_a_wrong_digest_stops_a_load_with_any_kernels(hub):
    put_depending(hub, "org/base", 1, {}, **FLAWS["wrong digest"][0])
    put_depending(hub, REPO, 1, {"org/base": 1})
    with pytest.raises(LoadError, match="do not match the digest"):
        get_kernel(REPO)


@pytest.mark.skipif(not CHECKS_FILES, reason="this `kernels` checks no signature")
def test_the_signature_check_is_told_where_the_kernel_came_from(hub, monkeypatch):
    """Without that it checks nothing. This holds whether or not sigstore is installed."""
    origins = []
    check = private_module("validate").SignatureValidator
    monkeypatch.setattr(check, "validate_kernel", lambda self, kernel: origins.append(kernel.origin))
    commit = put(hub, "VALUE = 1")
    module = get_kernel(REPO)
    assert [each and (each.repo_id, str(each.revision)) for each in origins] == [(REPO, commit)]
    assert any(each.module is module and each.repo_info for each in kernels.get_loaded_kernels())


LOAD = """
import sys, torch
from_torch = set(sys.modules)
import hubkernels
assert hubkernels.get_kernel("org/tiny-op").VALUE == 1
print(*(set(sys.modules) - from_torch))
"""


def test_loading_imports_no_build_or_server_dependency(hub):
    put(hub, "VALUE = 1")
    # The stock client imports sigstore if it is there, and that brings pydantic.
    script = "import sys; sys.modules['sigstore'] = None" + LOAD
    modules = set(
        subprocess.check_output([sys.executable, "-c", script], env=hub.environment(), text=True).split()
    )
    assert "hubkernels.client.load" in modules
    unwanted = "elftools griffe jinja2 matplotlib ninja psutil pydantic rattler starlette typer uvicorn"
    assert not modules & {*unwanted.split(), "hubkernels.builder", "hubkernels.server"}

    # Importing is most of a warm load's time, and it needs none of these.
    warm = subprocess.check_output([sys.executable, "-c", script], env=hub.environment(), text=True).split()
    assert not {"hubkernels.hub.connection", "hubkernels.release.folder"} & set(warm)
