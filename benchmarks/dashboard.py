"""What the dashboard costs at 100,000 bins: the job's process, the server and the browser.

All times are CPU time. The browser's part needs Chromium on PATH.
"""

import argparse
import shutil
import tempfile
import threading
import time
from contextlib import ExitStack, closing

import numpy as np

import sdrsearch
from sdrsearch.ui.histories.base import Viewport
from sdrsearch.ui.live import LivePage
from sdrsearch.ui.server import PageServer
from sdrsearch.ui.session import Session

BAND = {"band": "100M:2600M", "bin": "25k", "seed": 0}


def interval(values_s):
    values_ms = 1e3 * np.array(values_s)
    return f"{values_ms.mean():.1f} ± {2 * values_ms.std(ddof=1) / len(values_ms) ** 0.5:.1f} ms"


def share_of_a_watch(duration_s):
    """The time that the job's process spends on the page, over the rest of its time."""
    spent_s = 0.0

    def timed(event):
        nonlocal spent_s
        began_s = time.thread_time()
        page.tell(event)
        spent_s += time.thread_time() - began_s

    with closing(LivePage()) as page:
        began_s, all_threads_s = time.thread_time(), time.process_time()
        sdrsearch.watch(**BAND, duration=duration_s, save=False, listeners=[timed])
        own_s = time.thread_time() - began_s - spent_s
        return (time.process_time() - all_threads_s) / own_s - 1


class Timed:
    """A session that times its frames, and can send every bin as a plain page would."""

    def __init__(self, session, every_bin):
        self._session, self._every_bin = session, every_bin
        self.state, self.times_s = session.state, []

    def frame(self, step, viewport):
        began_s = time.thread_time()
        frame = self._session.frame(step, viewport)
        self.times_s.append(time.thread_time() - began_s)
        if self._every_bin:
            whole = self._session.frame(step, Viewport(viewport.window_hz, 100_000))
            frame |= {line: whole[line] for line in ("level", "floor", "posterior", "spent")}
        return frame


def browser_times_s(browser, session, steps):
    with ExitStack() as stack:
        server = stack.enter_context(PageServer(0))
        server.session = session
        threading.Thread(target=server.serve_forever).start()
        stack.callback(server.shutdown)
        page = stack.enter_context(browser.new_page(viewport={"width": 1400, "height": 860}))
        page.set_default_timeout(120_000)
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(server.url)
        last, totals_s = session.state()["last"], []
        for step in range(last, last - steps - 2, -1):
            page.get_by_text(f"query {step:,} of").wait_for()
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            totals_s.append(next(m["value"] for m in metrics if m["name"] == "TaskDuration"))
            page.keyboard.press("ArrowLeft")
        return np.diff(totals_s[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--frames", type=int, default=5)
    arguments = parser.parse_args()
    quick = arguments.quick
    print(f"--ui adds {share_of_a_watch(1 if quick else 8):.1%} to a watch's own CPU time")
    if not (chromium := shutil.which("chromium")):
        print("Chromium is not on PATH, so frames are not timed")
        return
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder:
        sdrsearch.find(**BAND, all=True, draw=True, max_time=0.5 if quick else None, out=folder)
        run = sdrsearch.load_run(folder)
        session = Session(run, run.events(), live=False)
        session.read()
    with sync_playwright() as playwright:
        off = ("gpu", "quic", "background-networking", "component-update", "sync")
        flags = [f"--disable-{feature}" for feature in off]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        ours, frames = Timed(session, False), 2 if quick else arguments.frames
        ours_s = browser_times_s(browser, ours, frames)
        plain_s = browser_times_s(browser, Timed(session, True), frames)
    print(f"A frame takes {interval(ours.times_s)} to make and {interval(ours_s)} to draw")
    ratio = plain_s.mean() / ours_s.mean()
    print(f"With every bin sent, it takes {interval(plain_s)} to draw: {ratio:.1f} times as long")


if __name__ == "__main__":
    main()
