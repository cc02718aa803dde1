// Fetches each element that has a data-src: at first, when that changes, and as often as its view asks.
import { morphChildren } from "./morph.js";
import { showBanner } from "./notices.js";

const glance = 200;
const retryPause = 2000;
const slow = 3000;
// A view that is slow to make rests this many times as long, so that an open page is never much of a load.
const restFactor = 5;
const clusterAway = 503;

const main = document.querySelector("main");
const views = new WeakMap();
let afterEach = () => {};

const dueAfter = (every, took) => (every > 0 ? performance.now() + Math.max(every, restFactor * took) : Infinity);

export function keepFresh(then) {
  afterEach = then;
  views.set(main, { src: main.dataset.src, due: dueAfter(Number(main.dataset.every), 0) });
  look();
  setInterval(() => document.hidden || look(), glance);
}

export function refreshAll() {
  for (const element of document.querySelectorAll("[data-src]")) {
    if (views.has(element)) views.get(element).src = null;
  }
  look();
}

function look() {
  for (const element of document.querySelectorAll("[data-src]")) {
    if (!views.has(element)) views.set(element, {});
    const view = views.get(element);
    if (!view.busy && (view.src !== element.dataset.src || performance.now() >= view.due)) refresh(element, view);
  }
  afterEach();
}

async function refresh(element, view) {
  const report = (text) => element === main && showBanner(text);
  const began = performance.now();
  const patience = setTimeout(() => view.failing || report("Waiting for the cluster…"), slow);
  Object.assign(view, { busy: true, src: element.dataset.src });
  const trouble = await update(element, view, began);
  clearTimeout(patience);
  report(trouble);
  Object.assign(view, { busy: false, failing: Boolean(trouble) });
  if (trouble) view.due = performance.now() + retryPause;
  look();
}

// Returns why what is shown is out of date, if it is.
async function update(element, view, began) {
  let response, page;
  try {
    response = await fetch(view.src);
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return "The console has stopped, so this page is out of date. Run gf console again, and open the URL that it prints.";
  }
  const fresh = page.querySelector("[data-view]");
  if (!fresh) return page.body.textContent;
  if (response.status === clusterAway && !element.querySelector(":scope > #trouble, :scope > .loading")) {
    return `This page is out of date, and keeps trying: ${fresh.querySelector("p").textContent}`;
  }
  const focused = document.activeElement;
  morphChildren(element, fresh);
  // The keyboard goes on from nearby when its control has gone, as Cancel does.
  if (!focused.isConnected) main.focus({ preventScroll: true });
  if (element === main) document.title = page.title;
  view.due = dueAfter(Number(fresh.dataset.every), response.ok ? performance.now() - began : 0);
  return "";
}
