// Light or dark. It is not a module, because it must run before the page is first drawn.
{
  const root = document.documentElement;
  const preferred = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = localStorage.theme ?? "";

  addEventListener("click", (event) => {
    if (event.target.id === "theme") {
      const chosen = (root.dataset.theme || preferred()) === "dark" ? "light" : "dark";
      // To choose what the system prefers is to follow the system again.
      localStorage.theme = root.dataset.theme = chosen === preferred() ? "" : chosen;
    }
  });
}
