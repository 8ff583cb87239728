// The pages work without this. It adds a few short cuts, and keeps a request from being carried out twice.
import "./live.js";

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("#search");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
    search.select();
  }
});

const back = document.querySelector("#back");
if (back && history.length > 1) {
  back.hidden = false;
  back.addEventListener("click", () => history.back());
}

// Until a request's outcome has been shown, the same request from any tab of this browser gets the same id.
// A pause, a resume or a cancel needs no such care, since a second one changes nothing.
// After an hour it is forgotten, or a tab that was closed too early would swallow tomorrow's trigger.
const REMEMBERED_MILLISECONDS = 3_600_000;

function unanswered() {
  const all = Object.entries(JSON.parse(localStorage.getItem("unanswered") ?? "{}"));
  return Object.fromEntries(all.filter(([, { time }]) => Date.now() - time < REMEMBERED_MILLISECONDS));
}

document.addEventListener("submit", ({ target: form }) => {
  const path = new URL(form.getAttribute("action"), location).pathname;
  if (!form.elements.request_id || /\/(pause|resume|cancel_run)$/.test(path)) return;
  const fields = [...new FormData(form)].filter(([name, value]) => value && !["request_id", "again"].includes(name));
  const request = JSON.stringify([path, fields.sort()]);
  const earlierId = unanswered()[request]?.id;
  if (earlierId) {
    form.elements.request_id.value = earlierId;
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "again", value: "1" }));
  }
  const sent = { id: form.elements.request_id.value, time: Date.now() };
  localStorage.setItem("unanswered", JSON.stringify({ ...unanswered(), [request]: sent }));
  sessionStorage.setItem("latest", request);
});

const address = new URL(location.href);
if (address.searchParams.has("done") || document.querySelector("[data-refused]")) {
  const { [sessionStorage.getItem("latest")]: _, ...others } = unanswered();
  localStorage.setItem("unanswered", JSON.stringify(others));
}
sessionStorage.removeItem("latest");

// A reload or a bookmark must not announce an action again.
if (address.searchParams.has("done")) {
  for (const name of ["done", "subject", "already"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
}

// `dueline dev` prints a link with the token after the #, a part that is never sent anywhere.
function signInByLink() {
  const form = document.querySelector("#sign-in");
  const written = location.hash.slice(1);
  if (!form || location.pathname !== "/sign-in" || ["", "main"].includes(written)) return;
  history.replaceState(null, "", location.pathname + location.search);
  form.elements.token.value = new URLSearchParams(`token=${written.replace(/[+&]/g, encodeURIComponent)}`).get("token");
  form.submit();
}

// A link that is pasted over this same page changes only the part after the #, and loads nothing.
addEventListener("hashchange", signInByLink);
signInByLink();
