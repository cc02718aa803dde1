// Sends the forms that change something, and says what came of them.
import { refreshAll } from "./live.js";
import { showToast } from "./notices.js";

const sending = new WeakSet();

export function handleForms() {
  addEventListener("submit", async (event) => {
    const form = event.target;
    if (form.method !== "post") return;
    event.preventDefault();
    if (sending.has(form)) return;
    // These are read now, since the form may be refreshed while the user decides.
    const [url, body] = [form.action, new URLSearchParams(new FormData(form, event.submitter))];
    sending.add(form);
    if (!form.dataset.confirm || (await confirmed(form.dataset))) await send(form, url, body);
    sending.delete(form);
  });

  addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
  });
}

function confirmed({ confirm, consequence, agree }) {
  const dialog = document.getElementById("confirm");
  document.getElementById("question").textContent = confirm;
  document.getElementById("consequence").textContent = consequence;
  document.getElementById("agree").textContent = agree;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

async function send(form, url, body) {
  let text = "The console did not answer, so this may not have been done.";
  let response;
  form.ariaBusy = "true";
  try {
    response = await fetch(url, { method: "POST", body });
    text = (await response.text()).trimEnd();
  } catch {
    response = null;
  }
  form.ariaBusy = null;
  const output = form.querySelector("output");
  if (response?.headers.has("Location")) {
    location.assign(response.headers.get("Location"));
  } else if (output) {
    output.textContent = text;
    output.classList.toggle("fault", !response?.ok);
  } else {
    showToast(text, !response?.ok);
    refreshAll();
  }
}
