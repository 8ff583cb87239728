// Follows a log: asks for the page after the last one, and appends its lines.
const POLL_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 20000;
const MOST_LINES = 20000;

const log = document.querySelector("#lines");
const status = document.querySelector("#following");
const follows = document.querySelector("#follow");
const isAtEnd = () => innerHeight + scrollY >= document.documentElement.scrollHeight - 80;
const toEnd = () => scrollTo(0, document.documentElement.scrollHeight);

function say(text) {
  if (status.textContent !== text) status.textContent = text;
}

function append(fresh) {
  const [last, first] = [log.lastElementChild, fresh.firstElementChild];
  if (first && fresh.dataset.try !== log.dataset.try) {
    if (last) log.append(Object.assign(document.createElement("mark"), { textContent: `[... try ${fresh.dataset.try} ...]\n` }));
    log.dataset.try = fresh.dataset.try;
    log.classList.toggle("numbered", !last);
  } else if (last?.matches("span") && first?.matches("span") && !last.textContent.endsWith("\n")) {
    last.append(first.textContent);
    first.remove();
  }
  const lines = new Range();
  lines.selectNodeContents(fresh);
  log.append(lines.extractContents());
  if (log.childElementCount > MOST_LINES) {
    lines.setStart(log, 0);
    lines.setEndBefore(log.children[log.childElementCount - MOST_LINES]);
    lines.deleteContents();
    log.classList.remove("numbered");
    document.querySelector("#earlier").hidden = false;
  }
  document.querySelector("#silent").hidden = log.childElementCount > 0;
}

// Returns whether more can be read at once.
async function readOn() {
  const options = { redirect: "manual", signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) };
  const response = await fetch(log.dataset.next, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("#lines");
  if (!fresh) {
    const isSignedOut = response.type === "opaqueredirect" || page.querySelector("#sign-in");
    const cause = page.querySelector("main .alone [role=alert]")?.textContent ?? `status ${response.status}`;
    say(isSignedOut ? "Not following: your session has ended. Reload to sign in." : `Not following: ${cause}.`);
    return false;
  }
  const wasAtEnd = isAtEnd();
  append(fresh);
  const [heading, freshHeading] = [document, page].map((each) => each.querySelector(".heading"));
  if (heading.textContent !== freshHeading.textContent) heading.replaceWith(freshHeading);
  if (wasAtEnd) toEnd();
  log.dataset.next = fresh.dataset.next;
  say(log.dataset.next ? "Following." : "The log has ended.");
  return "more" in fresh.dataset;
}

async function follow() {
  follows.parentElement.hidden = false;
  document.querySelector("#later")?.remove();
  say("Following.");
  while (log.dataset.next) {
    let hasMore = false;
    if (!follows.checked) say("Not following.");
    else if (!document.hidden) hasMore = await readOn().catch(() => say("Not following: the node does not answer."));
    if (!hasMore && log.dataset.next) await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  }
  follows.parentElement.hidden = true;
}

if ("atEnd" in log.dataset) toEnd();
if (log.dataset.next && ("atEnd" in log.dataset || !("more" in log.dataset))) follow();
