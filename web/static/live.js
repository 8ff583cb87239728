// Keeps the regions that have `data-live` and an id current, and says so whenever they are not.
const REFRESH_MILLISECONDS = 5000;
// Data of this age gets a notice, even while an answer may still come.
const LATE_MILLISECONDS = 8000;
const PATIENCE_MILLISECONDS = 20000;

// It still has the part that tells of a button, whose outcome is kept current too.
const address = location.href;
const live = document.querySelector("#live input");
const notice = document.querySelector("#stale");
const regions = () => [...document.querySelectorAll("[data-live]")];
const stops = (region) => [...region.querySelectorAll("a, button, summary")];

let shownTime = Date.now();
let askedTime = shownTime;
let isAsking = false;
let trouble = null;

const kindOf = (node) => [node.nodeName, node.getAttribute?.("id"), node.getAttribute?.("class")].join();

// Changes only what differs, so that typed text, scrolling and whatever is open stay as they are.
function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (!(node instanceof Element)) {
    node.data = fresh.data;
  } else if (!node.matches(":popover-open")) {
    for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === node.getAttribute(name)) continue;
      if (value === null) node.removeAttribute(name);
      else node.setAttribute(name, value);
    }
    updateChildren(node, [...fresh.childNodes]);
  }
}

function updateChildren(parent, children) {
  const lastPlaces = new Map(children.map((child, place) => [kindOf(child), place]));
  const drop = (node) => {
    const following = node.nextSibling;
    node.remove();
    return following;
  };
  let next = parent.firstChild;
  children.forEach((child, place) => {
    const isSpare = (node) => !(node instanceof Element && lastPlaces.get(kindOf(node)) >= place);
    while (next && child instanceof Element && isSpare(next)) next = drop(next);
    if (next && kindOf(next) === kindOf(child)) {
      update(next, child);
      next = next.nextSibling;
    } else {
      parent.insertBefore(child, next);
    }
  });
  while (next) next = drop(next);
}

// The keyboard stays on the same link or button. If that has gone, it stays in the same place.
function updateKeepingFocus(region, fresh) {
  const { href, textContent } = document.activeElement;
  const position = stops(region).indexOf(document.activeElement);
  update(region, fresh);
  const isSame = (each) => each.href === href && (href !== undefined || each.textContent === textContent);
  if (position < 0 || (region.contains(document.activeElement) && isSame(document.activeElement))) return;
  (stops(region).find(isSame) ?? stops(region)[position])?.focus({ preventScroll: true });
}

function hasSelection(region) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(region, true);
}

// Returns null, or what kept the page from being brought up to date.
async function refresh() {
  const options = { redirect: "manual", signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) };
  const response = await fetch(address, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // Only a proxy that signs people in redirects a page.
  if (response.type === "opaqueredirect" || page.querySelector("#sign-in")) {
    return { text: "Your session has ended.", asksToSignIn: true };
  }
  if (!response.ok) {
    const cause = page.querySelector("main .alone [role=alert]")?.textContent ?? `status ${response.status}`;
    return { text: `This page could not be refreshed: ${cause}.` };
  }
  if (!page.querySelector("#readiness")) return { text: "Something other than the node has answered." };
  const held = regions().filter(hasSelection);
  for (const region of regions().filter((each) => !held.includes(each))) {
    const fresh = page.getElementById(region.id);
    if (fresh) updateKeepingFocus(region, fresh);
  }
  document.querySelector("#signed-out").hidden = !(document.body.dataset.proof && !page.body.dataset.proof);
  return held.length ? { text: "Live has stopped while text is selected.", isByChoice: true } : null;
}

async function ask() {
  [isAsking, askedTime] = [true, Date.now()];
  trouble = await refresh().catch(() => ({ text: "The node does not answer." }));
  if (!trouble) shownTime = Date.now();
  isAsking = false;
  showAge();
}

function ageInWords(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

function showAge() {
  const age = Date.now() - shownTime;
  const lateness = live.checked ? { text: "The node has not answered yet." } : { text: "Live is off.", isByChoice: true };
  const shown = (live.checked ? trouble : null) ?? (age >= LATE_MILLISECONDS ? lateness : null);
  notice.hidden = !shown;
  document.body.classList.toggle("is-stale", Boolean(shown && !shown.isByChoice));
  if (!shown) return;
  const cause = notice.querySelector("b");
  if (cause.textContent !== shown.text) cause.textContent = shown.text;
  notice.querySelector("time").textContent = ageInWords(age);
  notice.querySelector("a").hidden = !shown.asksToSignIn;
}

function tick() {
  if (document.hidden) return;
  if (live.checked && !isAsking && Math.abs(Date.now() - askedTime) >= REFRESH_MILLISECONDS) ask();
  showAge();
}

// The page's frame has regions of its own, which are no reason to refresh a form.
if (document.querySelector("main > [data-live], main > :not(.notices) [data-live]")) {
  live.parentElement.hidden = false;
  live.checked = localStorage.getItem("live") !== "off";
  live.addEventListener("change", () => localStorage.setItem("live", live.checked ? "on" : "off"));
  document.addEventListener("visibilitychange", tick);
  setInterval(tick, 500);
}
