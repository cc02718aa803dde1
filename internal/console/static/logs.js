// Shows the end of a job's output as it comes.

const maxCharacters = 256 * 1024;
const retryPause = 2000;
const followed = new WeakSet();

export function followLogs() {
  const element = document.querySelector("[data-follow]");
  if (element && !document.hidden && !followed.has(element)) {
    followed.add(element);
    follow(element);
  }
}

async function follow(element) {
  const log = new Log(element.querySelector("pre"));
  const status = element.querySelector("[role=status]");
  try {
    for await (const event of events(element.dataset.follow)) {
      if (!element.isConnected) return;
      log.add(event);
      const text = event.error ?? describe(log, event.over);
      if (status.textContent !== text) status.textContent = text;
      status.classList.toggle("fault", Boolean(event.error));
      if (event.over && !event.retry) return;
    }
  } catch {
    status.textContent = "The output was cut off. Trying again…";
  }
  setTimeout(() => followed.delete(element), retryPause);
}

function describe(log, over) {
  if (log.cut) return "This is only the end. A download has it all.";
  if (!over) return "Following…";
  return log.size > 0 ? "That is all." : "The job wrote nothing.";
}

async function* events(url) {
  // A browser has six connections for all its tabs, so one that is out of sight gives up its own.
  const stop = new AbortController();
  document.addEventListener("visibilitychange", () => document.hidden && stop.abort(), { signal: stop.signal });
  try {
    const response = await fetch(url, { signal: stop.signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      yield* lines.map((line) => JSON.parse(line));
    }
  } finally {
    stop.abort();
  }
}

class Log {
  size = 0;
  cut = false;

  constructor(pre) {
    this.pre = pre;
  }

  add({ skipped, pieces = [] }) {
    const { pre } = this;
    const atEnd = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 24;
    // What an earlier connection left stays until there is something in its place.
    if (pieces.length > 0 && (skipped || this.size === 0)) {
      pre.replaceChildren();
      Object.assign(this, { size: 0, cut: Boolean(skipped) });
    }
    for (const { stderr, text } of pieces) {
      pre.append(Object.assign(document.createElement("span"), { className: stderr ? "stderr" : "", textContent: text }));
      this.size += text.length;
    }
    while (this.size > maxCharacters && pre.firstChild !== pre.lastChild) {
      this.size -= pre.firstChild.textContent.length;
      this.cut = true;
      pre.firstChild.remove();
    }
    if (atEnd) pre.scrollTop = pre.scrollHeight;
  }
}
