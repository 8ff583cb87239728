// Makes graphs, grids and previews handier. Their pages work without it.

// A graph that is larger than its frame opens on what matters most, and a grid on its newest runs.
for (const frame of document.querySelectorAll(".graph")) {
  const node = ["[aria-current]", "a.bad", "a.busy"].map((each) => frame.querySelector(each)).find(Boolean);
  if (!node) continue;
  const [outer, inner] = [frame, node].map((each) => each.getBoundingClientRect());
  if (inner.right > outer.right) frame.scrollLeft = inner.left + inner.width / 2 - outer.left - outer.width / 2;
  if (inner.bottom > outer.bottom) frame.scrollTop = inner.top - outer.top - outer.height / 2;
}
for (const frame of document.querySelectorAll(".cells")) frame.scrollLeft = frame.scrollWidth;

function pickArrows({ target }) {
  const frame = target.closest?.(".graph");
  for (const edge of document.querySelectorAll("[data-picked]")) delete edge.dataset.picked;
  if (!frame) return;
  const number = [...frame.querySelectorAll(".node")].indexOf(target.closest(".node"));
  for (const edge of frame.querySelectorAll(`[data-boxes~="${number}"]`)) edge.dataset.picked = "";
}
document.addEventListener("pointerover", pickArrows);
document.addEventListener("focusin", pickArrows);

// A grid has thousands of links, so Tab passes over them and the arrow keys move among them.
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

document.addEventListener("keydown", (event) => {
  const cell = event.target.closest(".cells :is(td, th)");
  if (!cell || !MOVES[event.key] || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [down, right] = MOVES[event.key];
  const { rows } = cell.closest("table");
  const following = (each) => rows[each.parentElement.rowIndex + down]?.cells[each.cellIndex + right];
  let next = following(cell);
  while (next && !next.querySelector("a")) next = following(next);
  next?.querySelector("a").focus();
});

// The button under a preview carries out that preview, so it is locked while the choices differ from it.
const choices = document.querySelector("form[data-previews]");
const TYPING_MILLISECONDS = 250;
let latest;

async function preview(signal) {
  const plan = document.querySelector("#plan");
  const address = `${choices.getAttribute("action")}?${new URLSearchParams(new FormData(choices))}`;
  const text = await fetch(address, { signal }).then((response) => response.text(), () => "");
  if (signal.aborted) return;
  const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("#plan");
  // The whole page says what went wrong.
  if (!fresh) return location.assign(address);
  const note = plan.querySelector("[name=note]")?.value ?? "";
  plan.replaceChildren(...fresh.childNodes);
  for (const field of plan.querySelectorAll("[name=note]")) field.value = note;
  plan.inert = false;
  history.replaceState(null, "", address);
}

if (choices) {
  // Going back must not restore choices that the preview does not show.
  choices.autocomplete = "off";
  choices.querySelector(".buttons").hidden = true;
  choices.addEventListener("input", () => {
    latest?.abort();
    const { signal } = (latest = new AbortController());
    document.querySelector("#plan").inert = true;
    setTimeout(() => signal.aborted || preview(signal), TYPING_MILLISECONDS);
  });
}
