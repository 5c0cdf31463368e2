// Asks for the page again every second and patches the differences in, so that whatever did not change keeps its
// scroll position, focus and selection.
const connection = document.getElementById("connection");
const opened = new Set(); // Outlasts the elements, which are gone while the logs give no report.
let etag = "";

function patch(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (wanted.data.startsWith(node.data)) node.appendData(wanted.data.slice(node.length));
    else node.data = wanted.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patchChildren(node, wanted);
}

// Elements with an id are matched by it, and other nodes by their position.
function patchChildren(parent, wanted) {
  const ids = new Set([...wanted.children].map((child) => child.id));
  const byId = new Map();
  for (const child of [...parent.children].filter((child) => child.id)) {
    if (ids.has(child.id)) byId.set(child.id, child);
    else child.remove();
  }
  let next = parent.firstChild;
  for (const child of [...wanted.childNodes]) {
    const match = child.id ? byId.get(child.id) : next && !next.id ? next : null;
    if (match?.nodeName !== child.nodeName) {
      parent.insertBefore(child, next);
      continue;
    }
    while (next !== match && !next.id) next = removed(next); // Moving `match` instead would drop its focus.
    if (next === match) next = match.nextSibling;
    else parent.insertBefore(match, next);
    if (!match.isEqualNode(child)) patch(match, child);
  }
  while (next) next = removed(next);
}

function removed(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

// Whatever is in the middle of the window stays there, however much comes or goes above it.
function keepingInPlace(change) {
  const landmarks = scrollY ? [...document.querySelectorAll("main > *, .step, .step[open] .transcript > *")] : [];
  const anchor = landmarks.findLast((element) => topOf(element) < innerHeight / 2);
  const top = anchor && topOf(anchor);
  change();
  if (anchor?.isConnected) scrollBy(0, topOf(anchor) - top);
}

function topOf(element) {
  return element.getBoundingClientRect().top;
}

function show(state, text) {
  if (connection.className !== state) Object.assign(connection, { className: state, textContent: text });
}

async function refresh() {
  const response = await fetch("/", { headers: { "If-None-Match": etag } });
  if (response.status === 304) return;
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const id of opened) page.getElementById(id)?.setAttribute("open", "");
  keepingInPlace(() => patch(document.querySelector("main"), page.querySelector("main")));
  etag = response.headers.get("ETag");
}

document.addEventListener("toggle", ({ target }) => opened[target.open ? "add" : "delete"](target.id), true);

for (;;) {
  if (!document.hidden) {
    await refresh().then(
      () => show("on", "Live"),
      () => show("off", "Disconnected: these figures may be out of date"),
    );
  }
  await new Promise((resume) => setTimeout(resume, 1000));
}
