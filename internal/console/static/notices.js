// The two places where the console speaks up: a banner for as long as something lasts, and a toast for what has just happened.

const toastTime = 5000;
let toastTimer;

export function showBanner(text) {
  const banner = document.getElementById("banner");
  if (banner.textContent !== text) banner.textContent = text;
}

export function showToast(text, failed) {
  const toast = document.getElementById("toast");
  toast.textContent = text;
  toast.classList.toggle("fault", failed);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), failed ? 3 * toastTime : toastTime);
}
