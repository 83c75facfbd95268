// The chat panel.
{
  const [panel, opener, log, form, stale] = ["", "-open", "-log", "-form", "-stale"].map((part) => document.getElementById(`assistant${part}`));
  const input = form.elements.message;
  const send = form.querySelector("button");

  const show = (open) => {
    panel.hidden = !open;
    opener.setAttribute("aria-expanded", open);
    (open ? input : opener).focus();
    if (open) htmx.trigger(log, "assistant:opened");
  };
  opener.addEventListener("click", () => show(true));
  panel.querySelector(".btn-close").addEventListener("click", () => show(false));
  panel.addEventListener("keydown", ({ key }) => key === "Escape" && show(false));

  log.addEventListener("click", ({ target }) => {
    if (!target.matches(".assistant-choices button") || send.disabled) return;
    input.value = target.textContent;
    form.requestSubmit();
  });
  // Sending waits for the history, which brings the automation that "it" means.
  log.addEventListener("htmx:afterSwap", ({ detail }) => {
    if (input.value === detail.requestConfig.parameters.message) input.value = "";
    send.disabled = false;
    log.scrollTop = log.scrollHeight;
    input.focus();
  });

  // Shows the change on the page behind, unless that would wipe what someone has typed there.
  const typedIn = new WeakSet();
  document.addEventListener("input", ({ target }) => typedIn.add(target));
  const hasEdits = (part) =>
    part.id === "editor" ? "unsaved" in part.dataset : [...part.querySelectorAll("input, select, textarea")].some((field) => typedIn.has(field));
  form.addEventListener("assistant:applied", async () => {
    const part = document.getElementById("editor") ?? document.getElementById("main");
    stale.hidden = !hasEdits(part);
    if (!stale.hidden) return;
    const response = await fetch(location.href);
    if (response.ok) htmx.swap(`#${part.id}`, await response.text(), { swapStyle: "outerHTML" }, { select: `#${part.id}` });
    input.focus();
  });
}
