// The list that Insert and Choose open, and that typing `{{` or `$` does. Arrows move in it, and Escape closes it.
{
  const picker = document.getElementById("picker");
  const search = document.getElementById("picker-search");
  const note = document.getElementById("picker-note");
  const list = document.getElementById("picker-options");
  const MOST_OF_A_SOURCE = 100;
  const TEMPLATES = ["text", "json", "yaml"];
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  let open = null;

  // A plain input and a code editor, behind one set of names.
  const controlOf = (input) => {
    const code = pollwright.code.editorOf(input);
    if (!code) {
      return {
        focused: input,
        selection: () => [input.selectionStart, input.selectionEnd],
        box: () => input.getBoundingClientRect(),
        replace(text, start, end) {
          input.focus();
          input.setRangeText(text, start, end, "end");
          input.dispatchEvent(new Event("input", { bubbles: true }));
        },
      };
    }
    return {
      focused: code.getInputField(),
      selection: () => ["from", "to"].map((side) => code.indexFromPos(code.getCursor(side))),
      box: () => (input.name === "yaml" ? code.cursorCoords(true, "window") : code.getWrapperElement().getBoundingClientRect()),
      replace(text, start, end) {
        code.focus();
        code.setSelection(code.posFromIndex(start), code.posFromIndex(end));
        code.replaceSelection(text);
      },
    };
  };

  // Where the caret is only means something once someone has put it there.
  const visited = new WeakSet();
  document.addEventListener("focusin", ({ target }) => visited.add(target));

  const sourcesFor = (input) => {
    const { sources, lists } = JSON.parse(document.getElementById("suggestions").textContent);
    const kind = input.dataset.picker;
    if (kind in lists) return [lists[kind]];
    const here = input.closest("[data-usable]").dataset.usable;
    // Secrets go into requests, and never into conditions.
    const isCondition = input.closest(".condition");
    return sources
      .filter((source) => kind === "yaml" || source.usable_in.includes(here))
      .map((source) => ({ ...source, offers: source.offers.filter((offer) => textOf(offer, input) && (offer.expression || !isCondition)) }));
  };

  const textOf = (offer, input) => ({ expression: offer.expression, rule_field: offer.path })[input.dataset.picker] ?? offer.template;

  // Between braces, `$` starts a JSONata function. After a letter or digit, as in `US$`, it is only a character.
  const beingTyped = (value, caret) => {
    const [before, after] = [value.slice(0, caret), value.slice(caret)];
    const isInBraces = before.lastIndexOf("{{") > before.lastIndexOf("}}");
    const match = before.match(isInBraces ? /\{\{ *([\p{L}\p{N}_.`[\]-]*)$/u : /(?:\$\{|(?<![\p{L}\p{N}])\$)([\w.-]*)$/u);
    if (!match) return null;
    const closing = after.match(isInBraces ? /^[\w.]* *\}\}/ : match[0].startsWith("${") ? /^[\w.]*\}/ : /^/);
    const isCertain = isInBraces || match[0].startsWith("${");
    return { sign: isInBraces ? "{{" : "$", isCertain, query: match[1], range: [match.index, caret + (closing?.[0].length ?? 0)] };
  };

  const isInQuotes = (before) => before.replace(/\\./g, "").split('"').length % 2 === 0;

  const objectIn = (text) => {
    if (["", "{{ trigger }}"].includes(text.trim())) return {};
    try {
      const value = JSON.parse(text);
      return value?.constructor === Object ? value : null;
    } catch {
      return null;
    }
  };

  // The text to put in, and the stretch that it replaces.
  const insertion = (offer) => {
    const { input, range, isWhole, typed } = open;
    const [text, before] = [textOf(offer, input), input.value.slice(0, range[0])];
    const whole = [0, input.value.length];
    if (isWhole) return [text, ...whole];
    // Where a value starts in JSON or YAML, a bare expression would be read as an object.
    if (input.dataset.picker === "yaml") {
      const startsValue = text.startsWith("{{") && /^[ -]*([\w-]+: +)?$/.test(before.split("\n").pop()) && /[:-] +$/.test(before);
      return [startsValue ? JSON.stringify(text) : text, ...range];
    }
    if (input.dataset.picker !== "json" || isInQuotes(before)) return [text, ...range];
    // A body is built by picking: each field becomes a member of the object.
    const object = !typed && input.name.endsWith(".json") && objectIn(input.value);
    if (object && offer.key) return [JSON.stringify({ ...object, [offer.key]: text }, null, 2), ...whole];
    if (object && !Object.keys(object).length) return [text, ...whole];
    return [/^\s*(\[|\{(?!\{))/.test(before) ? JSON.stringify(text) : text, ...range];
  };

  const pick = (index) => {
    const { control, shown } = open;
    const change = insertion(shown[index]);
    close();
    control.replace(...change);
    close();
  };

  const close = () => {
    for (const name of ["aria-controls", "aria-activedescendant"]) open?.control.focused.removeAttribute(name);
    picker.hidden = true;
    open = null;
  };

  const highlight = (index) => {
    const options = [...list.querySelectorAll("[role=option]")];
    if (!options.length) return;
    open.index = (index + options.length) % options.length;
    options.forEach((option, each) => option.setAttribute("aria-selected", each === open.index));
    (open.typed ? open.control.focused : search).setAttribute("aria-activedescendant", options[open.index].id);
    options[open.index].scrollIntoView({ block: "nearest" });
  };

  const draw = (query) => {
    const words = query.toLowerCase().split(/\s+/);
    const matches = ({ label, hint, template }) => words.every((word) => `${label} ${template} ${open.typed ? "" : hint}`.toLowerCase().includes(word));
    const isExact = ({ label, expression }) => [label, expression].includes(query);
    Object.assign(open, { shown: [], index: null });
    search.removeAttribute("aria-activedescendant");
    list.replaceChildren();
    for (const source of open.sources) {
      const offers = source.offers.filter((offer) => matches(offer) && offer.template.startsWith(open.typed?.sign ?? ""));
      if (!offers.length) continue;
      const group = list.appendChild(element("div", { role: "group", ariaLabel: source.title || "All" }));
      if (source.title) group.append(element("div", { className: "picker-title", ariaHidden: "true", textContent: source.title }));
      if (source.note) group.append(element("div", { className: "picker-note", ariaHidden: "true", textContent: source.note }));
      for (const offer of offers.sort((a, b) => isExact(b) - isExact(a)).slice(0, MOST_OF_A_SOURCE)) {
        const option = group.appendChild(element("div", { id: `picker-${open.shown.length}`, role: "option" }));
        option.append(element("strong", { textContent: offer.label }), " ", element("span", { textContent: offer.hint }));
        open.shown.push(offer);
      }
    }
    list.hidden = !open.shown.length;
    note.textContent = open.shown.length ? "" : (!query && open.sources.find((source) => source.note)?.note) || "Nothing to choose from.";
  };

  // Insert opens beside the panel where there is room, so that it hides no field. Otherwise below its field, or above.
  const place = () => {
    const { left, top, bottom } = open.control.box();
    const beside = document.getElementById("panel").getBoundingClientRect().left - picker.offsetWidth - 8;
    if (!open.typed && !open.isWhole && beside > 0) {
      const height = Math.min(460, innerHeight - 24);
      const start = Math.max(12, Math.min(top - 40, innerHeight - height - 12));
      return Object.assign(picker.style, { left: `${beside}px`, top: `${start}px`, bottom: "auto", maxHeight: `${height}px` });
    }
    const [below, above] = [innerHeight - bottom - 12, top - 12];
    const isBelow = below >= Math.min(above, 280);
    Object.assign(picker.style, {
      left: `${Math.max(8, Math.min(left, document.documentElement.clientWidth - picker.offsetWidth - 8))}px`,
      top: isBelow ? `${bottom + 4}px` : "auto",
      bottom: isBelow ? "auto" : `${innerHeight - top + 4}px`,
      maxHeight: `${Math.min(isBelow ? below : above, 380)}px`,
    });
  };

  const show = (state, query) => {
    open = state;
    draw(query);
    search.hidden = Boolean(open.typed);
    picker.hidden = false;
    place();
  };

  const openByButton = async (button) => {
    const input = document.getElementById(button.dataset.pick);
    const control = controlOf(input);
    const range = visited.has(control.focused) ? control.selection() : [input.value.length, input.value.length];
    const { choicesFor } = button.dataset;
    const sources = choicesFor ? [{ offers: [], note: "Asking the app…" }] : sourcesFor(input);
    const state = { input, control, range, sources, isWhole: button.matches(".choose") };
    show(state, (search.value = ""));
    search.focus();
    if (!choicesFor) return;
    const answer = await pollwright.askEditor("choices", { choices_for: choicesFor });
    state.sources = answer ? [JSON.parse(answer)] : [];
    if (open === state) show(state, search.value);
  };

  const openByTyping = (input) => {
    close();
    const control = controlOf(input);
    const typed = beingTyped(input.value, control.selection()[0]);
    if (!typed) return;
    show({ input, control, typed, range: typed.range, sources: sourcesFor(input) }, typed.query);
    if (!open.shown.length) return close();
    control.focused.setAttribute("aria-controls", list.id);
    // A bare `$` may be a price, so Enter and Tab take nothing that was not moved to.
    if (typed.isCertain) highlight(0);
  };

  document.addEventListener("input", ({ target }) => {
    if (TEMPLATES.includes(target.dataset.picker)) openByTyping(target);
    if (target !== search) return;
    draw(search.value);
    highlight(0);
  });

  // Before the code editor gets the key.
  document.addEventListener("keydown", (event) => {
    if (!open || event.isComposing) return;
    const { key, shiftKey } = event;
    const { index, typed, control } = open;
    if (key === "ArrowDown") highlight((index ?? -1) + 1);
    else if (key === "ArrowUp") highlight((index ?? 0) - 1);
    else if (["Enter", "Tab"].includes(key) && index !== null && !shiftKey) pick(index);
    else if (key === "Escape" || (key === "Tab" && !typed)) {
      close();
      control.focused.focus();
    } else return typed && ["Enter", "Tab", "ArrowLeft", "ArrowRight", "Home", "End"].includes(key) && close();
    event.preventDefault();
    event.stopPropagation();
  }, true);

  // Before the click, which would take the focus from the input.
  document.addEventListener("mousedown", (event) => {
    if (!picker.contains(event.target)) close();
    else if (event.target !== search) event.preventDefault();
  });

  document.addEventListener("click", ({ target }) => {
    const option = target.closest("#picker [role=option]");
    if (option) pick([...list.querySelectorAll("[role=option]")].indexOf(option));
    const button = target.closest("[data-pick]");
    if (button) openByButton(button);
  });

  document.addEventListener("scroll", ({ target }) => open && target !== list && place(), true);
  document.addEventListener("htmx:afterSwap", ({ target }) => target.id === "editor" && close());
}
