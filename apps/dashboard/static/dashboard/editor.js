// The editor's page: live previews, rows, fields that depend on others, and not losing work. The server holds every rule.
{
  const editor = () => document.getElementById("editor");
  const on = (name, listener) => document.addEventListener(name, listener);
  const CONTROLS = "input:not([type=hidden]), select, textarea";
  const PAUSE_BEFORE_PREVIEW = 250;
  const firstControl = (within) => [...within.querySelectorAll(CONTROLS)].find((each) => each.checkVisibility());

  // Posts the form's values to one of the editor's small views. Gives the answer, or null if there is none to use.
  const ask = async (view, more = {}) => {
    const values = new FormData(editor());
    for (const [name, value] of Object.entries(more)) values.set(name, value);
    // An element of its own, because htmx lets each have only one request at a time.
    const source = document.body.appendChild(document.createElement("div"));
    let answer = null;
    source.addEventListener("htmx:afterRequest", ({ detail: { xhr } }) => (answer = xhr.status === 200 ? xhr.responseText : null));
    await htmx.ajax("POST", `${editor().getAttribute("action")}/${view}`, { source, values, swap: "none" }).catch(() => {});
    source.remove();
    return answer;
  };

  // Unsaved work is kept in the browser, which outlasts both the session and the tab.
  let isBackedUp = true;
  const backUp = () => {
    const { backup, unsaved } = editor().dataset;
    if (!backup) return;
    try {
      if (unsaved === undefined) localStorage.removeItem(backup);
      else localStorage.setItem(backup, new URLSearchParams(new FormData(editor())));
      isBackedUp = true;
    } catch {
      isBackedUp = false;
    }
  };

  const markUnsaved = (isUnsaved) => {
    editor().toggleAttribute("data-unsaved", isUnsaved);
    backUp();
  };

  const restore = async () => {
    const kept = editor().dataset.backup && localStorage.getItem(editor().dataset.backup);
    if (!kept) return;
    const values = new FormData();
    for (const [name, value] of new URLSearchParams(kept)) values.append(name, value);
    values.set("do", "restore");
    editor().inert = true;
    const request = { source: document.body, target: editor(), swap: "outerHTML", values };
    await htmx.ajax("POST", editor().getAttribute("action"), request).catch(() => {});
    editor().inert = false;
  };

  // The page that connects an app leads back here with the new connection's name.
  const useNewConnection = () => {
    const name = new URLSearchParams(location.search).get("connected");
    const input = editor().querySelector("[data-picker=connections]");
    if (!name || !input) return;
    history.replaceState(null, "", location.pathname);
    show("panel");
    input.value = name;
    edited();
  };

  // Previews. An answer is dropped if anything has been typed or pressed since it was asked for.
  let timer;
  let turn = 0;
  const refresh = (pause = 0) => {
    if (!editor().dataset.backup) return;
    clearTimeout(timer);
    const own = ++turn;
    timer = setTimeout(async () => {
      const html = await ask("preview");
      if (html && own === turn) showPreviews(new DOMParser().parseFromString(html, "text/html"));
    }, pause);
  };

  const showPreviews = (fresh) => {
    const test = document.getElementById("step-test");
    const wasTesting = test?.dataset.refreshIn;
    for (const part of fresh.querySelectorAll("[data-live]")) {
      const shown = document.getElementById(part.id);
      if (shown && !shown.isEqualNode(part)) Idiomorph.morph(shown, part, { callbacks: { beforeAttributeUpdated: (name) => name !== "open" } });
    }
    markUnsaved("unsaved" in document.getElementById("suggestions").dataset);
    if (wasTesting && !test.dataset.refreshIn) test.scrollIntoView({ block: "nearest" });
    pollwright.code.showNotes(editor());
    followStepTest();
  };

  const followStepTest = () => {
    const pause = document.getElementById("step-test")?.dataset.refreshIn;
    if (pause) refresh(Number(pause));
  };

  const edited = () => {
    editor().querySelectorAll("[data-until-edited]").forEach((each) => each.remove());
    markUnsaved(true);
    refresh(PAUSE_BEFORE_PREVIEW);
  };

  const changeSamples = async (action, button) => {
    button?.classList.add("htmx-request");
    await ask("samples", { samples: action });
    button?.classList.remove("htmx-request");
    refresh();
  };

  // In the page's order, because a control that is hidden hides those that depend on it.
  const showWhatApplies = () => {
    const { elements } = editor();
    for (const field of editor().querySelectorAll("[data-when]")) {
      field.hidden = !Object.entries(JSON.parse(field.dataset.when)).every(([name, values]) => {
        const control = elements.namedItem(name);
        // A choice that is not on the page cannot change.
        return control ? values.includes(control.value) && !control.closest(".field").hidden : !field.hidden;
      });
    }
    pollwright.code.attach(editor());
  };

  const addRow = async (button) => {
    const html = await ask("row", { list: button.dataset.add });
    if (!html) return;
    const rows = button.closest(".list").querySelector(".rows");
    rows.insertAdjacentHTML("beforeend", html);
    showWhatApplies();
    firstControl(rows.lastElementChild)?.focus();
    edited();
  };

  const removeRow = (row) => {
    // A group of rules goes with its last rule.
    if (row.matches(".entry-rule:only-child")) return removeRow(row.parentElement.closest(".entry"));
    const list = row.closest(".list");
    row.remove();
    list.querySelector(":scope > .add-row").focus();
    edited();
  };

  const uncheckRivals = (box) => {
    for (const other of box.closest(".chips").querySelectorAll("input")) other.checked &&= other.dataset.set === box.dataset.set;
  };

  // A narrow screen shows either the flow or the panel.
  let shows = "flow";
  const show = (part) => (editor().dataset.shows = shows = part);
  const chosenInFlow = () => editor().querySelector(".flow [aria-current]");

  on("click", ({ target }) => {
    const button = target.closest("#editor :is(button, a)");
    if (button?.matches("[data-add]")) addRow(button);
    if (button?.matches("[data-remove]")) removeRow(button.closest(".entry"));
    if (button?.matches("[data-samples]")) changeSamples(button.dataset.samples, button);
    if (button?.matches("[data-discard]")) markUnsaved(false);
    if (button?.matches("[data-close-panel]")) {
      show("flow");
      chosenInFlow()?.focus();
    }
  });

  on("input", ({ target }) => {
    if (!target.closest("#editor") || !target.name) return;
    if (target.name === "sample") return changeSamples("choose");
    if (target.name === "search") return refresh(PAUSE_BEFORE_PREVIEW);
    if (target.name === "input") return;
    target.removeAttribute("aria-invalid");
    if (target.matches(".chips :checked")) uncheckRivals(target);
    if (target.matches("select")) showWhatApplies();
    edited();
  });

  // A button draws the form again. What was in view stays so, and nothing can be typed into the old one meanwhile.
  const viewOf = (form) => ({
    panel: form.elements.panel.value,
    focus: document.activeElement.id,
    folds: [...form.querySelectorAll("details[open]")].map((fold) => fold.dataset.fold),
    canvas: [form.querySelector(".canvas").scrollLeft, form.querySelector(".canvas").scrollTop],
    scroll: form.querySelector(".panel-body")?.scrollTop ?? 0,
  });
  let before = null;

  on("htmx:beforeRequest", ({ target, detail }) => {
    if (target !== editor()) return;
    const wanted = detail.requestConfig.triggeringEvent?.submitter?.dataset.shows ?? "panel";
    before = { ...viewOf(target), shows: wanted === "same" ? shows : wanted };
    clearTimeout(timer);
    turn++;
    target.inert = true;
  });

  on("htmx:beforeOnLoad", ({ detail: { xhr } }) => {
    if (xhr.getResponseHeader("X-Saved")) markUnsaved(false);
  });

  on("htmx:afterRequest", ({ target }) => {
    if (target === editor()) target.inert = false;
  });

  const returnToView = (form) => {
    const problem = form.querySelector(".panel .invalid-feedback");
    const isSamePanel = before?.panel === form.elements.panel.value;
    show(problem ? "panel" : (before?.shows ?? "flow"));
    if (isSamePanel) for (const fold of form.querySelectorAll("details")) fold.open ||= before.folds.includes(fold.dataset.fold);
    showWhatApplies();
    if (before) form.querySelector(".canvas").scrollTo(...before.canvas);
    if (isSamePanel) form.querySelector(".panel-body")?.scrollTo(0, before.scroll);
    chosenInFlow()?.scrollIntoView({ block: "nearest", inline: "nearest" });
    const outcome = document.getElementById("outcome");
    const usual = isSamePanel && document.getElementById(before.focus);
    const next = form.querySelector("[aria-invalid], #menu-search") ?? (outcome.children.length ? outcome : usual || document.getElementById("panel"));
    next?.focus();
    (problem ?? form.querySelector("[data-reveal]"))?.scrollIntoView({ block: "nearest" });
  };

  on("htmx:afterSettle", ({ target }) => {
    if (target !== editor()) return;
    returnToView(target);
    backUp();
    followStepTest();
  });

  on("keydown", (event) => {
    if (event.key === "Enter" && event.target.name === "search") event.preventDefault();
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    document.getElementById("do-save")?.click();
  });

  // Another tab on the same automation may have replaced the backup.
  addEventListener("pagehide", () => "unsaved" in editor().dataset && backUp());
  addEventListener("beforeunload", (event) => {
    if ("unsaved" in editor().dataset && !isBackedUp) event.preventDefault();
  });

  pollwright.askEditor = ask;
  on("DOMContentLoaded", async () => {
    show("flow");
    showWhatApplies();
    chosenInFlow()?.scrollIntoView({ block: "nearest", inline: "center" });
    if ("wantsSamples" in editor().dataset) changeSamples("fetch");
    followStepTest();
    await restore();
    useNewConnection();
  });
}
