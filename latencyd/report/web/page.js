"use strict";
const { runs, trends } = JSON.parse(document.getElementById("data").textContent);
const style = getComputedStyle(document.documentElement);
const colour = (name) => style.getPropertyValue("--" + name).trim();
const PALETTE = ["#3b7dd8", "#2aa876", "#e9a820", "#9467d6", "#e0607e", "#38b2c4", "#8a94a6", "#a9743b"];
const CONFIG = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };
const MOST_MARKS = 30;

// Plotly reads tags in text, and templates in the names of traces.
const text = (raw) => String(raw).replace(/[&<>%]/g, (c) => "&#" + c.charCodeAt(0) + ";");
const named = (run, what) => text(runs.length > 1 ? `${run.name}: ${what}` : what);
const axis = (more) => ({
  gridcolor: colour("rule"), zeroline: false, automargin: true, fixedrange: true, ...more,
});
const titled = (title) => ({ text: title, font: { size: 12 }, standoff: 8 });
const layout = (more) => ({
  margin: { l: 56, r: 12, t: 30, b: 36 },
  height: 280,
  font: { family: "system-ui, sans-serif", size: 12, color: colour("quiet") },
  paper_bgcolor: colour("card"),
  plot_bgcolor: colour("card"),
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
  hoverlabel: { namelength: -1 },
  ...more,
});

function unpack(base64, Kind) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Kind(bytes.buffer);
}

function series(packed) {
  return { t: unpack(packed.t, Float64Array), y: unpack(packed.y, Float32Array) };
}

function cadence(packed) {
  const y = unpack(packed.interval, Float32Array);
  const t = new Float64Array(y.length);
  const anchors = unpack(packed.anchors, Uint32Array);
  const times = unpack(packed.anchor_times, Float64Array);
  for (let i = 0, next = 0; i < y.length; i++) {
    t[i] = anchors[next] === i ? times[next++] : t[i - 1] + y[i] / 1000;
  }
  return { t, y, intervals: y };
}

function firstAtOrAfter(times, time) {
  let low = 0;
  for (let high = times.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The least and the greatest value in each pixel, at their own times: no spike is lost.
function thinned({ t, y, intervals, counts }, [from, to], pixels, joined) {
  const points = { x: [], y: [], customdata: [] };
  const beyond = joined ? 1 : 0; // A line runs on to the next point outside the view.
  const end = Math.min(firstAtOrAfter(t, to + 1e-6) + beyond, t.length);
  const width = (to - from) / pixels;
  for (let i = Math.max(firstAtOrAfter(t, from) - beyond, 0); i < end; ) {
    const first = i;
    let least = -1, greatest = -1, sum = 0;
    do {
      if (y[i] === y[i]) {
        if (least < 0 || y[i] < y[least]) least = i;
        if (greatest < 0 || y[i] > y[greatest]) greatest = i;
        sum += y[i];
      }
    } while (++i < end && t[i] < t[first] + width);
    if (counts) {
      if (sum) points.x.push(t[greatest]), points.y.push(0), points.customdata.push(sum);
      continue;
    }
    const hole = intervals && first && t[first] - t[first - 1] - intervals[first] / 1000 > 0.5;
    if (joined && (least < 0 || hole)) points.x.push(t[first]), points.y.push(null);
    if (least < 0) continue;
    for (const row of new Set([Math.min(least, greatest), Math.max(least, greatest)])) {
      points.x.push(t[row]);
      points.y.push(y[row]);
    }
  }
  return points;
}

function lanesOf(run, index) {
  const own = colour("run" + index);
  const single = runs.length === 1;
  const line = (color, more) => ({ mode: "lines", line: { color, width: 1.2, ...more } });
  const dots = (color, symbol) => ({ mode: "markers", marker: { color, symbol, size: 6 }, cliponaxis: false });
  const found = [];
  const add = (lane, what, data, look) =>
    found.push({ lane, data, look: { name: named(run, what), ...look } });

  if (run.presented && single) {
    const look = { ...line(colour("quiet")), opacity: 0.6, visible: "legendonly" };
    add("frames", "between swap calls", cadence(run.presented), look);
  }
  if (run.frames) {
    const frames = cadence(run.frames);
    add("frames", "frame time", frames, { ...line(own), opacity: single ? 1 : 0.85 });
    if (run.frames.drops) {
      add("frames", "dropped", { t: frames.t, y: unpack(run.frames.drops, Uint16Array), counts: true }, {
        ...dots(single ? colour("bad") : own, "triangle-up"),
        hovertemplate: "%{customdata} dropped at %{x:.3f} s<extra></extra>",
      });
    }
    if (run.frames.judder) {
      const judder = { ...frames, y: unpack(run.frames.judder, Float32Array) };
      add("judder", "judder", judder, { ...line(own), showlegend: false });
    }
  }
  Object.entries(run.presses).forEach(([device, presses], order) => {
    const look = dots(single ? PALETTE[order + 1] : own, ["circle", "diamond", "square"][order % 3]);
    if (presses.timed) add("presses", `${device} press`, series(presses.timed), look);
    if (presses.untimed) {
      add("presses", `${device} press, not timed`, series(presses.untimed), {
        ...dots(colour("bad"), "x"), hovertemplate: "not timed, at %{x:.3f} s<extra></extra>",
      });
    }
  });
  if (run.core) add("gpu", "GPU core", series(run.core), line(single ? PALETTE[3] : own));
  if (run.memory) {
    const look = { ...line(single ? PALETTE[3] : own, { dash: "dot" }) };
    add("gpu", "GPU memory", series(run.memory), { ...look, visible: run.core ? "legendonly" : true });
  }
  if (run.vrr) {
    const look = line(single ? colour("good") : own, { shape: "hv" });
    add("vrr", "VRR requested", series(run.vrr), { ...look, fill: "tozeroy", showlegend: false });
  }
  return found;
}

const LANES = {
  frames: { title: "frame time, ms", height: 210, unit: "ms" },
  presses: { title: "latency, ms", height: 100, unit: "ms" },
  judder: { title: "judder, ms", height: 80, unit: "ms" },
  gpu: { title: "GPU, MHz", height: 80, unit: "MHz" },
  vrr: { title: "VRR", height: 30, unit: "", more: { range: [0, 1.1], tickvals: [0, 1], ticktext: ["off", "on"] } },
};

function drawTimeline(element) {
  const drawn = runs.flatMap(lanesOf);
  const lanes = Object.keys(LANES).filter((lane) => drawn.some((each) => each.lane === lane));
  const whole = [Math.min(...runs.map((run) => run.span[0])), Math.max(...runs.map((run) => run.span[1]))];
  const gap = 16;
  const total = lanes.reduce((sum, lane) => sum + LANES[lane].height + gap, -gap);
  const suffix = (lane) => (lanes.indexOf(lane) ? lanes.indexOf(lane) + 1 : "");
  const marks = runs.flatMap((run) => run.marks.map(([time, name]) => [time, named(run, name)]));

  function draw(range) {
    const axes = {};
    let top = total;
    for (const lane of lanes) {
      const { title, height, more } = LANES[lane];
      const domain = [Math.max(top - height, 0) / total, top / total];
      axes["yaxis" + suffix(lane)] = axis({ title: titled(title), domain, rangemode: "tozero", ...more });
      top -= height + gap;
    }
    const traces = drawn.map(({ lane, data, look }, index) => ({
      yaxis: "y" + suffix(lane),
      hovertemplate: `%{y:.2f} ${LANES[lane].unit} at %{x:.3f} s`,
      ...look,
      ...(element.data && { visible: element.data[index].visible }),
      ...thinned(data, range, Math.max(element.clientWidth, 300), look.mode === "lines"),
    }));
    const inView = marks.filter(([time]) => time >= range[0] && time <= range[1]).slice(0, MOST_MARKS);
    return Plotly.react(element, traces, layout({
      ...axes,
      height: total + 76,
      showlegend: true,
      xaxis: axis({
        range: [...range], fixedrange: false, anchor: "y" + suffix(lanes.at(-1)), ticksuffix: " s",
        ticklabelstandoff: 6,
        showspikes: true, spikemode: "across", spikethickness: 1, spikecolor: colour("quiet"),
      }),
      shapes: inView.map(([x]) => ({
        type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1,
        line: { color: colour("quiet"), width: 1, dash: "dot" },
      })),
      annotations: inView.map(([x, name]) => ({
        x, text: name, yref: "paper", y: 1, xanchor: "left", yanchor: "top", showarrow: false,
      })),
    }), CONFIG);
  }

  if (!lanes.length) return;
  draw(whole).then(() => {
    element.on("plotly_relayout", () => draw(element.layout.xaxis.range));
    element.on("plotly_doubleclick", () => draw(whole));
  });
  document.getElementById("reset").onclick = () => draw(whole);
  for (const button of document.querySelectorAll("[data-time]")) {
    const time = Number(button.dataset.time), reach = Math.max(0.25, button.dataset.ms / 250);
    button.onclick = () => {
      draw([time - reach, time + reach]);
      element.scrollIntoView({ block: "nearest" });
    };
  }
}

function drawStages(element) {
  const bars = runs.flatMap((run) =>
    Object.entries(run.stages).map(([device, stages]) => [named(run, device), stages]));
  const names = [];
  // A stage that only one run has goes after the stage that precedes it there.
  for (const [, stages] of bars) {
    Object.keys(stages).forEach((name, index, own) => {
      if (!names.includes(name)) names.splice(names.indexOf(own[index - 1]) + 1, 0, name);
    });
  }
  const total = (stages) => Object.values(stages).reduce((sum, ms) => sum + ms);
  const longest = Math.max(...bars.map(([, stages]) => total(stages)));
  const visible = names.filter((name) => bars.some(([, stages]) => stages[name] > longest / 200));
  const traces = names.map((name) => ({
    type: "bar", orientation: "h", width: 0.55,
    name: text(name.replaceAll("_", " ")),
    showlegend: visible.includes(name),
    y: bars.map(([label]) => label),
    x: bars.map(([, stages]) => stages[name] ?? 0),
    text: bars.map(([, stages]) => (stages[name] > longest / 16 ? stages[name].toFixed(1) : "")),
    textposition: "inside", insidetextanchor: "middle", textangle: 0, textfont: { color: "#fff" },
    marker: { color: PALETTE.at(visible.indexOf(name) % PALETTE.length) },
    hovertemplate: "%{x:.2f} ms",
  }));
  Plotly.newPlot(element, traces, layout({
    barmode: "stack",
    showlegend: true,
    xaxis: axis({ ticksuffix: " ms", range: [0, longest * 1.12] }),
    yaxis: axis({ type: "category", showgrid: false, range: [bars.length - 0.3, -0.7], ticklabelstandoff: 8 }),
    annotations: bars.map(([, stages], y) => ({
      x: total(stages), y, text: total(stages).toFixed(1), xanchor: "left", showarrow: false,
      font: { color: colour("ink") },
    })),
  }), CONFIG);
}

function drawCurve(element) {
  const percentile = (nines) => Number((100 - 100 * 10 ** -nines).toFixed(Math.ceil(nines) + 1));
  const traces = runs.map((run, index) => run.curve && {
    name: text(run.name), mode: "lines", line: { color: colour("run" + index), width: 2 },
    x: run.curve.nines, y: run.curve.ms, customdata: run.curve.nines.map(percentile),
    hovertemplate: "%{customdata}%: %{y:.2f} ms",
  });
  const tickvals = [0, Math.log10(2), 1, 2, 3, 4, 5, 6, 7];
  Plotly.newPlot(element, traces.filter(Boolean), layout({
    xaxis: axis({ tickvals, ticklabelstandoff: 6, ticktext: tickvals.map((nines) => percentile(nines) + "%") }),
    yaxis: axis({ title: titled("frame time, ms"), rangemode: "tozero" }),
  }), CONFIG);
}

function drawTrend(element, lines, allLines) {
  const traces = Object.entries(lines).flatMap(([name, days]) => {
    const color = PALETTE[allLines.indexOf(name) % PALETTE.length];
    const shared = { name: text(name), legendgroup: name, hovertemplate: "%{y:.2f} on %{x}" };
    return [
      { ...shared, x: days.map(([day]) => day), y: days.map(([, median]) => median),
        mode: "lines+markers", line: { color } },
      { ...shared, x: days.flatMap(([day, , each]) => each.map(() => day)), y: days.flatMap(([, , each]) => each),
        mode: "markers", marker: { color, size: 5, opacity: 0.4 }, showlegend: false },
    ];
  });
  const days = [...new Set(traces.flatMap((trace) => trace.x))];
  Plotly.newPlot(element, traces, layout({
    showlegend: true,
    legend: { ...layout().legend, tracegroupgap: 0 },
    xaxis: axis({ type: "date", tickformat: "%-d %b", hoverformat: "%Y-%m-%d", ...(days.length < 9 && { tickvals: days }) }),
    yaxis: axis({ rangemode: "tozero" }),
  }), CONFIG);
}

for (const [id, draw] of Object.entries({ timeline: drawTimeline, stages: drawStages, curve: drawCurve })) {
  const element = document.getElementById(id);
  if (element) draw(element);
}
const allLines = [...new Set(Object.values(trends).flatMap(Object.keys))].sort();
document.querySelectorAll(".trend").forEach((element, index) =>
  drawTrend(element, Object.values(trends)[index], allLines));
