// What every page shares: naming its account, messages, the dialog and copy buttons.
{
  const { csrf, account } = document.body.dataset;
  const dialog = document.getElementById("modal");
  const modal = () => tabler.Modal.getOrCreateInstance(dialog);
  const on = (name, listener) => document.addEventListener(name, listener);

  // Another tab may have switched accounts, so every request says which one this page shows.
  on("htmx:configRequest", ({ detail }) => Object.assign(detail.headers, { "X-CSRFToken": csrf, "X-Account": account }));
  document.addEventListener("formdata", ({ target, formData }) => {
    if (target.getAttribute("method") === "post") formData.set("_account", account);
  }, true);

  // A form that is on its way is not sent again, and the second click of a double click sends nothing.
  on("submit", (event) => {
    const form = event.target;
    if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
    if ("sending" in form.dataset) return event.preventDefault();
    form.dataset.sending = "";
    // A download leaves the page where it is.
    setTimeout(() => delete form.dataset.sending, 30_000);
  });
  // The button that was pressed shows that its form is on its way.
  document.addEventListener("submit", ({ target, submitter }) => {
    [...target.elements].forEach((each) => each.toggleAttribute("data-pressed", each === submitter));
  }, true);
  addEventListener("pageshow", () => document.querySelectorAll("[data-sending]").forEach((form) => delete form.dataset.sending));
  document.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (event.detail < 2 || !(button?.matches("[hx-post]") || (button?.form && button.type === "submit"))) return;
    event.preventDefault();
    event.stopPropagation();
  }, true);

  const fade = (note) => note.dataset.level === "error" || setTimeout(() => note.remove(), 6000);
  const say = (level, text) => {
    const notes = document.getElementById("notes");
    [...notes.children].find((note) => note.firstElementChild.textContent === text)?.remove();
    const note = document.getElementById("note").content.firstElementChild.cloneNode(true);
    note.dataset.level = level;
    note.firstElementChild.textContent = text;
    notes.append(note);
    fade(note);
    return note;
  };
  document.querySelectorAll("#notes .note").forEach(fade);

  // A page that cannot refresh itself says so, and loses its colours, until it can again.
  const isRefresh = ({ elt }) => /^(refresh|every)/.test(elt.getAttribute("hx-trigger"));
  let updatedAt = new Date();
  let staleNote;
  const markStale = (advice = "It keeps trying.") => {
    document.body.dataset.stale = "";
    if (!staleNote?.isConnected) staleNote = say("error", `This page is out of date: it was last updated at ${updatedAt.toLocaleTimeString()}. ${advice}`);
  };
  on("htmx:beforeOnLoad", ({ detail }) => {
    if (!isRefresh(detail)) return;
    if (detail.xhr.status >= 400) return markStale([403, 404].includes(detail.xhr.status) ? "What it shows is no longer there." : undefined);
    updatedAt = new Date();
    delete document.body.dataset.stale;
    staleNote?.remove();
  });

  on("htmx:beforeOnLoad", ({ detail }) => {
    const { xhr } = detail;
    const notes = JSON.parse(xhr.getResponseHeader("X-Messages") ?? "[]");
    notes.forEach(([level, text]) => say(level, text));
    if (xhr.status >= 400 && !notes.length && !isRefresh(detail)) say("error", `That did not work (error ${xhr.status}). Reload the page and try again.`);
  });
  for (const name of ["htmx:sendError", "htmx:timeout"]) {
    on(name, ({ detail }) => (isRefresh(detail) ? markStale() : say("error", "The server cannot be reached. Check your connection and try again.")));
  }

  let opener;
  on("htmx:afterSwap", ({ target, detail }) => {
    if (target !== dialog) return;
    if (!dialog.firstElementChild) return modal().hide();
    if (!dialog.classList.contains("show")) opener = detail.requestConfig.elt;
    // Bootstrap remembers the dialog's first child, which each swap replaces.
    if (!dialog.classList.contains("show")) tabler.Modal.getInstance(dialog)?.dispose();
    modal().show();
    (dialog.querySelector(".is-invalid") ?? dialog.querySelector(".modal-body :is(input:not([type=hidden]), select, textarea)"))?.focus();
  });
  on("hidden.bs.modal", ({ target }) => {
    if (target !== dialog) return;
    dialog.replaceChildren();
    (opener?.closest(".dropdown")?.querySelector("[data-bs-toggle]") ?? opener)?.focus();
  });

  const copy = async (button) => {
    const source = button.dataset.copyTarget && document.querySelector(button.dataset.copyTarget);
    const text = source ? (source.value ?? source.textContent) : button.dataset.copy;
    // Browsers keep the clipboard from pages that are served over plain HTTP.
    if (!navigator.clipboard) return prompt("Copy this text:", text);
    await navigator.clipboard.writeText(text);
    const label = button.lastElementChild;
    label.dataset.was ??= label.textContent;
    label.textContent = "Copied";
    setTimeout(() => (label.textContent = label.dataset.was), 1500);
  };

  on("click", ({ target }) => {
    target.closest(".note .btn-close")?.parentElement.remove();
    if (target.closest(".modal-page [data-bs-dismiss]")) history.back();
    const button = target.closest("[data-copy]");
    if (button) copy(button);
  });

  const zones = document.querySelector("[data-detect-zone]");
  const here = Intl.DateTimeFormat().resolvedOptions().timeZone;
  if (zones && !zones.form.querySelector(".is-invalid, .alert") && [...zones.options].some(({ value }) => value === here)) {
    zones.value = here;
  }

  window.pollwright = { say };
}
