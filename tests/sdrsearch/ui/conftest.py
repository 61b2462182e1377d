import re
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

import sdrsearch
from sdrsearch.ui.server import PageServer
from sdrsearch.ui.session import Session

SCENE = """
band_hz = ["430M", "450M"]
emitters = [
    {center_hz = "433.9125M", width_hz = "25k", snr_db = 15},
    {center_hz = "446.1M", width_hz = "400k", snr_db = 9},
]
"""


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    path = tmp_path_factory.mktemp("scene") / "scene.toml"
    path.write_text(SCENE)
    return f"sim:{path}"


@pytest.fixture(scope="session")
def found(scene, tmp_path_factory):
    """A stored run that found both emitters."""
    folder = tmp_path_factory.mktemp("found")
    sdrsearch.find(scene, all=True, seed=1, calibration=False, out=folder)
    return sdrsearch.load_run(folder)


@pytest.fixture(scope="session")
def changing_scene(tmp_path_factory):
    """The narrow emitter stays, and the wide one is on from 1 s to 2 s."""
    path = tmp_path_factory.mktemp("scene") / "scene.toml"
    path.write_text(SCENE.replace("snr_db = 9", "snr_db = 9, start_s = 1, stop_s = 2"))
    return f"sim:{path}"


@pytest.fixture(scope="session")
def watched(changing_scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    sdrsearch.watch(changing_scene, duration=4, seed=1, draw=True, out=folder)
    return sdrsearch.load_run(folder)


@pytest.fixture(scope="session")
def aligned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aligned")
    sdrsearch.align(seed=1, out=folder)
    return sdrsearch.load_run(folder)


@pytest.fixture
def altered(tmp_path):
    """A copy of a run whose journal's text has been through a function."""

    def copy(run, change):
        folder = tmp_path / f"altered-{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        (folder / "journal.jsonl").write_text(change((run.folder / "journal.jsonl").read_text()))
        return sdrsearch.load_run(folder)

    return copy


@pytest.fixture
def killed(altered):
    """A copy of a run that ends with a torn line, after some lines or half of them."""

    def cut(text, count):
        lines = text.splitlines(keepends=True)
        count = count or len(lines) // 2
        return "".join(lines[:count]) + lines[count][:20]

    return lambda run, lines=None: altered(run, lambda text: cut(text, lines))


@pytest.fixture
def serve():
    """Serve a stored run from this process, and give its address."""
    with ExitStack() as stack:

        def start(run):
            server = stack.enter_context(PageServer(0))
            server.session = Session(run, run.events(), live=False)
            server.session.read()
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return server.url

        yield start


@pytest.fixture
def launch():
    """Start a command that serves a page, and give (its process, the page's address)."""
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "sdrsearch", *map(str, arguments)]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(command, **pipes))
            stack.callback(process.kill)
            for line in process.stderr:
                if announced := re.match(r"Dashboard: (\S+)", line):
                    return process, announced[1]
            pytest.fail("the command ended without serving a page")

        yield start


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    off = ("gpu", "quic", "background-networking", "component-update", "sync")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in off)]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, serve, launch):
    """A tab that fails its test on a script's error, or on a request to another computer."""
    tab = browser.new_page(viewport={"width": 1400, "height": 860})
    problems, requests = [], []
    tab.on("pageerror", lambda error: problems.append(error))
    tab.on("console", lambda said: "Content Security" in said.text and problems.append(said.text))
    tab.on("request", lambda request: requests.append(request.url))
    yield tab
    tab.close()
    assert not problems
    assert all(url.startswith(("http://127.0.0.1:", "data:", "blob:", "file:")) for url in requests)
