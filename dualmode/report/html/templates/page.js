"use strict";

const LONG_TABLE_ROWS = 50;
const collator = new Intl.Collator(undefined, { numeric: true });

async function unpack(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

function once(make) {
  let made;
  return () => (made ??= make());
}

// Charts

const loadPlotly = once(async () => {
  const script = document.createElement("script");
  script.textContent = await unpack("packed-plotly");
  document.head.append(script);
});

async function draw(plot) {
  plot.spec ??= plot.firstElementChild.textContent;
  await loadPlotly();
  const theme = getComputedStyle(document.documentElement);
  const colour = (name) => theme.getPropertyValue(name).trim();
  const { data, layout } = JSON.parse(plot.spec, (key, value) =>
    key.endsWith("color") && value.startsWith("var(") ? colour(value.slice(4, -1)) : value,
  );
  for (const [name, axis] of Object.entries(layout)) {
    if (!name.includes("axis")) continue;
    Object.assign(axis, { gridcolor: colour("--line"), zeroline: false, automargin: true });
    if (axis.title) Object.assign(axis.title, { standoff: 8, font: { size: 12 } });
  }
  const style = {
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: colour("--muted"), family: getComputedStyle(plot).fontFamily, size: 11.5 },
    margin: { l: 48, r: 14, t: 12, b: 40 },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", font: { color: colour("--text") } },
    hovermode: "closest",
    hoverlabel: { align: "left", bgcolor: colour("--card"), font: { color: colour("--text") } },
    // On a touch screen, a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  await Plotly.react(plot, data, { ...style, ...layout }, { responsive: true, displayModeBar: false });
}

async function drawAll(root) {
  for (const plot of root.querySelectorAll(".plot")) {
    await draw(plot);
    await new Promise((resume) => setTimeout(resume)); // lets a click through
  }
}

// Details

const loadDetails = once(async () => (document.getElementById("packed-details") ? unpack("packed-details") : null));

async function detailsOf(id) {
  const packed = await loadDetails();
  if (packed === null) return document.getElementById(id).content.cloneNode(true);
  const start = packed.indexOf(`<template id="${id}">`);
  const holder = document.createElement("div");
  holder.innerHTML = packed.slice(start, packed.indexOf("</template>", start));
  return holder.firstElementChild.content;
}

async function toggle(row) {
  const open = row.getAttribute("aria-expanded") !== "true";
  row.setAttribute("aria-expanded", open);
  if (row.opened) {
    row.opened.hidden = !open;
  } else {
    row.opened = document.createElement("tr");
    row.opened.className = "opened";
    const cell = row.opened.insertCell();
    cell.colSpan = row.cells.length + 1; // and the filler of a table with few columns
    cell.appendChild(document.createElement("div")).append(await detailsOf(row.dataset.opens));
    row.after(row.opened);
  }
  if (open) await drawAll(row.opened);
}

async function toggleAll(button) {
  const open = button.textContent === "Open all";
  button.textContent = open ? "Close all" : "Open all";
  for (const row of button.closest(".table").querySelectorAll("[data-opens]:not([hidden])")) {
    if (row.getAttribute("aria-expanded") !== String(open)) await toggle(row);
  }
}

// The icicle chart

async function show(id) {
  const row = document.querySelector(`[data-opens="${id}"]`);
  row.hidden = false;
  if (row.getAttribute("aria-expanded") !== "true") await toggle(row);
  row.opened.hidden = false;
  row.focus({ preventScroll: true });
  row.scrollIntoView({ block: "center" });
}

// The box takes the whole width. Selecting it again goes back to the whole step.
function widen(box) {
  const chart = box.closest(".icicle");
  const again = box.classList.contains("wide") && !box.querySelector(".wide");
  for (const other of chart.querySelectorAll(".wide")) other.classList.remove("wide");
  for (let outer = again ? null : box; outer; outer = outer.parentElement.closest(".box")) outer.classList.add("wide");
}

// Tables

const dataRows = (table) => [...table.tBodies[0].rows].filter((row) => row.className !== "opened");

function sort(header) {
  const table = header.closest("table");
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const numeric = header.classList.contains("number");
  const keyed = dataRows(table).map((row) => {
    const cell = row.cells[header.cellIndex];
    return { row, key: numeric ? cell.dataset.value : cell.textContent || undefined };
  });
  // An empty cell goes last in both directions.
  keyed.sort(({ key: a }, { key: b }) =>
    a === undefined || b === undefined
      ? (a === undefined) - (b === undefined)
      : sign * (numeric ? a - b : collator.compare(a, b)),
  );
  table.tBodies[0].replaceChildren(...keyed.flatMap(({ row }) => (row.opened ? [row, row.opened] : [row])));
}

// Every word must occur in the row. `column=value` asks for exactly that value.
function filter(input) {
  const table = input.closest(".table").querySelector("table");
  const headers = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.toLowerCase());
  const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
  const rows = dataRows(table);
  for (const row of rows) {
    row.texts ??= [...row.cells].map((cell) => cell.textContent.toLowerCase());
    row.words ??= [...row.texts, ...[...row.querySelectorAll("td.name")].map((cell) => cell.title.toLowerCase())].join("\n");
    row.hidden = !words.every((word) => {
      const column = headers.findIndex((header) => word.startsWith(`${header}=`));
      return column < 0 ? row.words.includes(word) : word === `${headers[column]}=${row.texts[column]}`;
    });
    if (row.opened) row.opened.hidden = row.hidden || row.getAttribute("aria-expanded") !== "true";
  }
  input.previousElementSibling.value = words.length ? `${rows.filter((row) => !row.hidden).length} of ${rows.length}` : "";
}

document.addEventListener("click", ({ target }) => {
  const row = target.closest("tr");
  if (target.matches(".open-all")) toggleAll(target);
  else if (target.closest("[data-shows]")) show(target.closest("[data-shows]").dataset.shows);
  else if (target.closest(".box > button")) widen(target.closest(".box"));
  else if (target.closest("th")?.querySelector("button")) sort(target.closest("th"));
  else if (row?.dataset.opens && getSelection().isCollapsed) toggle(row);
});
document.addEventListener("keydown", (event) => {
  if (!event.target.dataset.opens || !["Enter", " "].includes(event.key)) return;
  event.preventDefault();
  toggle(event.target);
});
document.addEventListener("input", ({ target }) => filter(target));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawAll(document));

for (const table of document.querySelectorAll(".table table")) {
  table.parentElement.classList.toggle("long", table.rows.length > LONG_TABLE_ROWS);
}
// After the first paint, so that the table does not wait for the charts.
setTimeout(async () => {
  await drawAll(document);
  const rows = document.querySelectorAll("[data-opens]");
  if (rows.length === 1) await toggle(rows[0]);
  document.body.dataset.ready = "true";
}, 30);
