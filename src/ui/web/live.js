// Keeps the page up to date: fetches it again, and swaps the `data-live` regions that changed.
// The server renders and escapes everything, and the page works without this file.

const INTERVAL_MS = 2000;
const DEADLINE_MS = 15000;

/** @type {number | undefined} */
let timer;
let latest = 0;

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const page = await load();
  if (turn !== latest) return;
  document.getElementById("offline")?.toggleAttribute("hidden", page !== null);
  page?.querySelectorAll("[data-live]").forEach(swap);
  if (!document.hidden) timer = setTimeout(refresh, INTERVAL_MS);
}

async function load() {
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(DEADLINE_MS) });
    return answer.ok ? new DOMParser().parseFromString(await answer.text(), "text/html") : null;
  } catch {
    return null;
  }
}

/** @param {Element} fresh */
function swap(fresh) {
  const shown = document.getElementById(fresh.id);
  if (shown && !isSelected(shown)) update(shown, fresh);
}

/**
 * Leaves what is the same in place, so that focus, scrolling and a click that is under way survive.
 * @param {ChildNode} shown
 * @param {ChildNode} fresh
 */
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  const isAlike = shown.cloneNode().isEqualNode(fresh.cloneNode()) && shown.childNodes.length === fresh.childNodes.length;
  if (isAlike) [...fresh.childNodes].forEach((child, index) => update(shown.childNodes[index], child));
  else shown.replaceWith(fresh);
}

/** @param {Element} region */
function isSelected(region) {
  const selection = getSelection();
  return selection?.isCollapsed === false && selection.containsNode(region, true);
}

const search = document.querySelector("input[type=search]");
if (search instanceof HTMLInputElement) {
  search.addEventListener("input", () => {
    const address = new URL(location.href);
    address.searchParams.set("q", search.value);
    address.searchParams.delete("page");
    history.replaceState(null, "", address);
    refresh();
  });
}
document.addEventListener("visibilitychange", refresh);
timer = setTimeout(refresh, INTERVAL_MS / 2);
