// Asks the server for one frame at a time, so a slow browser only sees fewer of them.

import { bandChart } from "./band.js";
import { beamsChart } from "./beams.js";

const POLL_MS = 120;
const MOST_PLAYED = 300; // frames, however long the run
const CONFIG = { displayModeBar: false, doubleClick: false, showTips: false, scrollZoom: true };
const $ = (id) => document.getElementById(id);

let run = null;
let frame = null;
let mode = "latest"; // or "paused" or "playing"
let step = 1;
let windowHz = null;
let drawn = "";
let dragging = false;
let pointer = null;
let wake = () => {};
let woken = false;

function change(changes) {
  ({ mode = mode, step = step, windowHz = windowHz } = changes);
  if (run) showControls();
  woken = true;
  wake();
}

const isGoing = () => ["running", "reading"].includes(run.status);
const isMoving = () => mode === "playing" || (mode === "latest" && isGoing());
const goTo = (to) => change({ mode: "paused", step: Math.min(Math.max(to, run.first), run.last) });

function toggle() {
  if (isMoving()) goTo(frame?.step ?? step);
  else if (run.status === "running") change({ mode: "latest" });
  else change({ mode: "playing", step: step < run.last ? Math.max(step, run.first) : run.first });
}

function element(tag, text = "", ...children) {
  const made = document.createElement(tag);
  made.append(text, ...children);
  return made;
}

function row(cells, action, className = "") {
  const made = element("tr", "", ...cells);
  // Not `click`, which is lost if the row is replaced while the button is down.
  made.onpointerdown = action;
  made.onkeydown = (event) => event.key === "Enter" && action();
  return Object.assign(made, { className, tabIndex: 0 });
}

function zoomTo({ low_hz, high_hz }) {
  const margin = Math.max(high_hz - low_hz, 20 * frame.cell_hz);
  zoom(low_hz - margin, high_hz + margin);
}

function zoom(low, high) {
  const [first, last] = frame.band_hz;
  const width = Math.max(high - low, 4 * frame.cell_hz);
  const start = Math.min(Math.max((low + high - width) / 2, first), last - width);
  drawn = "";
  change({ windowHz: width >= last - first ? null : [start, start + width] });
}

function showStatus(status) {
  Object.assign($("status"), { textContent: status, className: status });
}

function showControls() {
  $("play").textContent = isMoving() ? "Pause" : run.status === "running" ? "Resume" : "Play";
  Object.assign($("slider"), { min: run.first, max: run.last, value: step });
  $("back").disabled = step <= run.first;
  $("forward").disabled = step >= run.last;
  $("latest").disabled = mode === "latest";
  $("unzoom").disabled = !windowHz;
}

// Only when they change, so that text can be selected and rows keep the focus.
function fill(id, items, make) {
  const content = JSON.stringify(items);
  if ($(id).shown !== content) $(id).replaceChildren(...items.map(make));
  $(id).shown = content;
}

function showRun() {
  $("kind").textContent = run.kind;
  document.title = `sdrsearch ${run.kind}: ${run.status}`;
  showStatus(run.status);
  $("notes").hidden = !run.notes.length;
  fill("notes", run.notes, (note) => element("p", note));
  showControls();
}

async function showFrame() {
  const isBand = frame.view === "band";
  $("source").textContent = [frame.source, run.folder].filter(Boolean).join(" · ");
  fill("figures", Object.entries(frame.figures), ([name, value]) =>
    element("div", "", element("dt", name), element("dd", value)));
  fill("events", frame.events, (event) => {
    const cells = [event.time, event.kind, event.text].map((text) => element("td", text));
    cells[0].title = event.at ?? "";
    return row(cells, () => goTo(event.step), event.kind);
  });
  $("found").hidden = $("unzoom").hidden = !isBand;
  if (isBand) {
    $("found-title").textContent = frame.vacant ? "Free channels" : "Emitters";
    $("detail").textContent = frame.titles.detail;
    $("found-count").textContent = frame.mark_count + (frame.unlisted ? `, ${frame.unlisted} not listed` : "");
    fill("marks", frame.marks, (mark) => {
      const cells = mark.cells.map((text) => element("td", text));
      cells[0].append(element("small", mark.remark));
      return row(cells, () => zoomTo(mark));
    });
  }
  const { traces, layout } = isBand ? bandChart(frame, windowHz) : beamsChart(frame);
  const chart = $("chart");
  const isFirst = !chart.on;
  const size = { width: chart.clientWidth, height: chart.clientHeight };
  await Plotly.react(chart, traces, { ...layout, ...size }, { ...CONFIG, doubleClick: isBand ? false : "autosize" });
  if (isFirst && isBand) {
    chart.on("plotly_doubleclick", KEYS.Escape);
    chart.on("plotly_relayout", (changes) => {
      if (Object.keys(changes).length) zoom(...chart.layout.xaxis.range.map((x) => x * frame.unit_hz));
    });
  }
  // Drawing clears the read-out under a pointer that is at rest.
  if (pointer) document.elementFromPoint(pointer.clientX, pointer.clientY)?.dispatchEvent(new MouseEvent("mousemove", pointer));
}

async function get(path) {
  const response = await fetch(path);
  if (!response.ok) throw new RangeError(await response.text());
  return response.json();
}

async function refresh() {
  const now = await get("state");
  if (!now) return;
  if (run && now.id !== run.id) return location.reload(); // another run has taken this port
  run = now;
  if (mode === "playing" && frame?.step === step) step += Math.ceil(run.last / MOST_PLAYED);
  if (mode === "playing" && step >= run.last) mode = "latest";
  if (mode === "latest") step = run.last;
  showRun();
  if (run.last < run.first) return;
  const { clientWidth, clientHeight } = $("chart");
  const query = new URLSearchParams({ step, columns: Math.min(Math.max(clientWidth - 120, 100), 2000) });
  if (windowHz) ["low_hz", "high_hz"].forEach((name, end) => query.set(name, windowHz[end]));
  // The newest step may still be filled in, as when the run ends.
  const wanted = `${query} ${clientHeight} ${step === run.last && mode === "latest" ? run.version : isGoing()}`;
  if (wanted !== drawn && !dragging) {
    const fetched = await get(`frame?${query}`);
    if (dragging) return;
    frame = fetched;
    await showFrame();
    drawn = wanted;
  }
  const [at, of] = [frame?.step ?? step, run.last].map((n) => n.toLocaleString("en"));
  $("position").textContent = `${run.step_name} ${at} of ${of}`;
}

const KEYS = {
  " ": toggle,
  ArrowLeft: () => goTo(step - 1),
  ArrowRight: () => goTo(step + 1),
  Home: () => goTo(run.first),
  End: () => change({ mode: "latest" }),
  Escape: () => change({ windowHz: null }),
};
const BUTTONS = { play: " ", back: "ArrowLeft", forward: "ArrowRight", latest: "End", unzoom: "Escape" };
for (const [id, name] of Object.entries(BUTTONS)) $(id).onclick = () => run && KEYS[name]();
$("slider").oninput = () => run && goTo($("slider").valueAsNumber);
addEventListener("keydown", (event) => {
  const pressesButton = event.key === " " && event.target.tagName === "BUTTON";
  if (!run || !KEYS[event.key] || pressesButton || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key]();
});

$("chart").onpointermove = ({ clientX, clientY }) => (pointer = { clientX, clientY });
$("chart").onpointerleave = () => (pointer = null);

// Redrawing would break off a zoom that is being dragged out or scrolled.
let scrolling;
$("chart").addEventListener("pointerdown", () => (dragging = true), true);
for (const end of ["pointerup", "pointercancel", "blur"]) addEventListener(end, () => (dragging = false));
$("chart").addEventListener("wheel", () => {
  dragging = true;
  clearTimeout(scrolling);
  scrolling = setTimeout(() => (dragging = false), 200);
}, { capture: true, passive: true });

for (;;) {
  let due = performance.now() + POLL_MS;
  woken = false;
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    due += 1000;
    if (error instanceof RangeError) $("source").textContent = error.message;
    else if (error instanceof TypeError && /fetch|network|load/i.test(error.message)) showStatus("closed");
    else reportError(error);
  }
  const pause = Math.max(due - performance.now(), 30);
  if (!woken) await new Promise((resolve) => setTimeout((wake = resolve), pause));
}
