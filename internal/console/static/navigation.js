// What makes going from page to page feel like staying in one.

const root = document.documentElement;

export function handleNavigation() {
  addEventListener("keydown", (event) => {
    const search = document.querySelector("input[type=search]");
    if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
      event.preventDefault();
      search.select();
      search.focus();
    }
  });

  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]:not([data-download])");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const to = new URL(link.getAttribute("href"), document.baseURI);
    if (to.hash) return;
    root.classList.add("leaving");
    // Another tab or zoom of the same page should appear where this one is, and the next page of a list at its top.
    const card = link.closest(".card[id]");
    if (card && to.pathname === location.pathname) {
      const top = link.closest(".pager") ? Math.min(scrollY, card.offsetTop) : scrollY;
      sessionStorage.resume = JSON.stringify({ url: to.href, top, card: card.id });
    }
  });

  addEventListener("pageshow", () => root.classList.remove("leaving"));
  resume();
}

function resume() {
  const { url, top, card } = JSON.parse(sessionStorage.resume ?? "{}");
  sessionStorage.removeItem("resume");
  if (url !== location.href) return;
  // The parts are yet to come, so the page is still short.
  document.body.style.minHeight = `${top + innerHeight}px`;
  scrollTo(0, top);
  document.getElementById(card)?.querySelector("[aria-current]")?.focus({ preventScroll: true });
}
