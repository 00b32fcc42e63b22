// The figure of book/pages/dials.md. It reads the stored table out of the page itself, since a
// page opened from a file may not fetch another.
(() => {
  "use strict";

  const DIALS = {
    alpha: { name: "Threshold", symbol: "α" },
    strength: { name: "Strength", symbol: "λ" },
    beta: { name: "Smoothing", symbol: "β" },
  };
  const MEASURES = {
    mia_auc: "The paper's attack, AUC",
    rho: "Rank correlation, ρ",
    acc: "Test accuracy",
    auc: "Test AUC",
  };
  const MODELS = { hif: "HIF", original: "Original", retrain: "Retrained" };
  const MARGIN = { left: 38, right: 12, top: 8, bottom: 34 };

  /** Add a child to an element. What goes into an <svg> is SVG too. */
  function add(parent, tag, attributes = {}, text = "") {
    const space = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
    const child = document.createElementNS(space, tag);
    for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
    child.textContent = text;
    return parent.appendChild(child);
  }

  function parse(csv) {
    const [names, ...lines] = csv.trim().split(/\r?\n/).map((line) => line.split(","));
    const value = (cell, i) => [names[i], names[i] === "model" ? cell : parseFloat(cell)];
    return lines.map((cells) => Object.fromEntries(cells.map(value)));
  }

  const spell = (value, digits) => value.toFixed(digits).replace("-", "−");
  const bounds = (row, measure) => [-1, 1].map((s) => row[measure] + s * row[`${measure}_half`]);

  /** Round ticks that cover a measure over the whole grid, so that no dial moves its axis. */
  function ticks(rows, measure) {
    const all = rows.flatMap((row) => bounds(row, measure));
    const [low, high] = [Math.min(...all), Math.max(...all)];
    const step = [0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5].find((s) => (high - low) / s <= 5) ?? 1;
    const first = Math.floor(low / step);
    return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, i) => (first + i) * step);
  }

  /** Draw one measure along one dial: HIF's curve and band, the two references, and the setting. */
  function plot({ svg, measure, levels }, dial, curve, now, references) {
    const { width, height } = svg.getBoundingClientRect();
    const [left, right] = [MARGIN.left, width - MARGIN.right];
    const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
    const x = (i) => left + ((right - left) * i) / (curve.length - 1);
    const y = (v) => bottom - ((bottom - top) * (v - levels[0])) / (levels.at(-1) - levels[0]);
    const level = (v, name) => add(svg, "path", { class: name, d: `M${left},${y(v)}H${right}` });
    const points = (pick) => curve.map((row, i) => `${x(i)},${y(pick(row))}`);

    svg.replaceChildren();
    for (const value of levels) {
      level(value, "grid");
      add(svg, "text", { class: "y", x: left - 5, y: y(value) }, spell(value, 2));
    }
    const every = Math.ceil((22 * (curve.length - 1)) / (right - left));
    curve.forEach((row, i) => {
      if (i % every === 0) add(svg, "text", { x: x(i), y: bottom + 15 }, row[dial]);
    });
    const { name, symbol } = DIALS[dial];
    add(svg, "text", { x: (left + right) / 2, y: height - 3 }, `${name} ${symbol}`);

    const [below, above] = [0, 1].map((side) => points((row) => bounds(row, measure)[side]));
    add(svg, "polygon", { class: "band hif", points: [...below, ...above.reverse()].join(" ") });
    for (const row of references) level(row[measure], `line ${row.model}`);
    add(svg, "polyline", { class: "line hif", points: points((row) => row[measure]).join(" ") });
    add(svg, "circle", { class: "hif", cx: x(curve.indexOf(now)), cy: y(now[measure]), r: 5 });
  }

  function build(figure, rows) {
    const grid = rows.filter((row) => row.model === "hif");
    const references = rows.filter((row) => row.model !== "hif");
    const names = Object.keys(DIALS);
    let along = "strength";

    figure.replaceChildren();
    const controls = add(figure, "div", { class: "dials-controls" });
    const sliders = names.map((dial) => {
      const values = [...new Set(grid.map((row) => row[dial]))];
      const id = `dial-${dial}`;
      const value = values.indexOf(Number(figure.dataset[dial]));
      add(controls, "label", { for: id }, `${DIALS[dial].name} ${DIALS[dial].symbol}`);
      // Or, after Back, the browser would move the slider to its old place and tell nobody.
      const range = { id, type: "range", max: values.length - 1, value, autocomplete: "off" };
      const input = add(controls, "input", range);
      const shown = add(controls, "span", { "aria-hidden": true });
      const choose = () => {
        along = dial;
        update();
      };
      input.addEventListener("input", choose);
      input.addEventListener("focus", choose);
      return { dial, values, input, shown };
    });

    const legend = add(figure, "div", { class: "dials-legend", "aria-hidden": true });
    for (const [model, label] of Object.entries(MODELS)) {
      const entry = add(legend, "span");
      const sample = add(entry, "svg", { width: 26, height: 10 });
      add(sample, "path", { class: `line ${model}`, d: "M0,5H26" });
      entry.append(label);
    }

    const holder = add(figure, "div", { class: "dials-panels" });
    const panels = Object.entries(MEASURES).map(([measure, title]) => {
      const panel = add(holder, "div", { "data-measure": measure });
      const heading = add(panel, "div", { role: "status" });
      add(heading, "div", { class: "dials-title" }, title);
      const reading = add(heading, "div", { class: "dials-reading" });
      const beside = references.map((row) => `${MODELS[row.model]} ${spell(row[measure], 3)}`);
      const svg = add(panel, "svg", { role: "img", "aria-label": `${title}. ${beside.join(", ")}` });
      return { measure, reading, svg, levels: ticks(rows, measure) };
    });

    function update() {
      const setting = {};
      for (const { dial, values, input, shown } of sliders) {
        shown.textContent = setting[dial] = values[input.value];
        input.setAttribute("aria-valuetext", setting[dial]);
      }
      const curve = grid.filter((row) => names.every((n) => n === along || row[n] === setting[n]));
      const now = curve.find((row) => row[along] === setting[along]);
      for (const panel of panels) {
        const [mean, half] = [now[panel.measure], now[`${panel.measure}_half`]];
        panel.reading.textContent = `${spell(mean, 3)} ± ${spell(half, 3)}`;
        plot(panel, along, curve, now, references);
      }
    }

    update();
    window.addEventListener("pageshow", update);
    new ResizeObserver(update).observe(holder);
  }

  document.addEventListener("DOMContentLoaded", () => {
    const figure = document.querySelector(".dials-figure");
    if (figure) build(figure, parse(document.querySelector(".dials-data pre").textContent));
  });
})();
