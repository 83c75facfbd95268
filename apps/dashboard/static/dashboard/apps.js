// Searching the grids of apps, and the inputs of an event or action: their fetched choices, and inserting a field.
{
  const on = (name, listener) => document.addEventListener(name, listener);
  const controlOf = (element) => element.closest(".app-input").querySelector("[name]");

  on("input", ({ target }) => {
    if (!target.dataset.search) return;
    const words = target.value.toLowerCase().split(/\s+/);
    for (const area of document.querySelectorAll(target.dataset.search)) {
      const tiles = [...area.querySelectorAll("[data-words]")];
      tiles.forEach((tile) => (tile.hidden = !words.every((word) => tile.dataset.words.includes(word))));
      area.querySelector("[data-nothing-found]").hidden = tiles.some((tile) => !tile.hidden);
    }
  });

  // The menu of choices only fills in the text control, which shows while it holds anything else.
  const matchMenu = (input) => {
    const menu = input.querySelector("[data-choices]");
    const control = controlOf(input);
    const isListed = [...(menu?.options ?? [])].some(({ value }) => value === control.value);
    control.hidden = isListed && control !== document.activeElement;
    if (!menu) return;
    if (isListed) menu.value = control.value;
    else menu.querySelector("[data-other]").selected = true;
  };
  on("htmx:afterSwap", ({ target }) => {
    if (target.matches("[data-needs]")) matchMenu(target.closest(".app-input"));
    // The button that was pressed is gone, so the keyboard goes on from the card's first control.
    else if (document.activeElement === document.body) target.querySelector(".card-body :is(select, [type=search])")?.focus();
  });

  on("change", ({ target }) => {
    const input = target.closest(".app-input");
    if (!input) return;
    if (target.matches("[data-choices]")) {
      const control = controlOf(input);
      control.value = target.value;
      control.hidden = !target.selectedOptions[0].matches("[data-other]");
      if (!control.hidden) control.focus();
    }
    for (const choices of input.closest("section").querySelectorAll("[data-needs]")) {
      if (choices.dataset.needs.split(" ").includes(input.dataset.input)) htmx.trigger(choices, "need-changed");
    }
  });

  on("show.bs.dropdown", ({ target }) => {
    const fields = document.getElementById("record-fields");
    target.parentElement.querySelector(".record-fields")?.replaceChildren(fields.content.cloneNode(true));
  });
  on("click", ({ target }) => {
    const field = target.closest("[data-insert]");
    if (!field) return;
    const control = controlOf(field);
    const [start, end] = control.hidden ? [0, control.value.length] : [control.selectionStart, control.selectionEnd];
    control.setRangeText(field.dataset.insert, start, end, "end");
    matchMenu(field.closest(".app-input"));
    control.focus();
  });
}
