// Swaps in a fresh copy of the page, unless the reader is selecting text from it.
const EVERY_MS = 2000;
const PATIENCE_MS = 8000;

async function refresh() {
  const stale = document.getElementById("stale");
  try {
    // The page's own address may hold a password, which fetch refuses.
    const address = location.origin + location.pathname + location.search;
    const reply = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    const main = fresh.querySelector("main");
    stale.hidden = main !== null;
    if (main && getSelection().isCollapsed) {
      const scrolled = [...document.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
      document.querySelector("main").replaceWith(main);
      document.querySelectorAll(".scroll").forEach((table, index) => table.scrollTo(scrolled[index] ?? 0, 0));
      document.title = fresh.title;
    }
  } catch {
    stale.hidden = false;
  }
  setTimeout(refresh, EVERY_MS);
}

setTimeout(refresh, EVERY_MS);
