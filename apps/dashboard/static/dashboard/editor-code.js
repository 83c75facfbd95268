// CodeMirror over each textarea that holds YAML or JSON. The textarea stays the form's control, and is kept up to date.
{
  const MODES = { yaml: "yaml", json: { name: "javascript", json: true } };
  const editors = new WeakMap();

  const expressions = {
    token(stream) {
      if (stream.match(/\{\{.*?\}\}|\$\{[\w.-]+\}/)) return "expression";
      stream.next();
      return null;
    },
  };

  // Tab indents in YAML. After Escape it moves on, so that the keyboard is never trapped.
  const useTabs = (code) => {
    let isLeaving = false;
    code.on("keydown", (_, { key }) => (isLeaving = key === "Escape" || (isLeaving && ["Tab", "Shift"].includes(key))));
    code.on("keydown", (_, event) => (event.codemirrorIgnore = isLeaving && event.key === "Tab"));
    code.setOption("extraKeys", { Tab: "indentMore", "Shift-Tab": "indentLess" });
  };

  // CodeMirror reads text from an input method or a phone's keyboard 80 ms after it is complete, and a click or a
  // shortcut can send the form sooner.
  const TIME_TO_READ = 100;
  let reading = null;
  const noteInput = () => {
    const own = new Promise((resolve) => setTimeout(resolve, TIME_TO_READ)).then(() => {
      if (reading === own) reading = null;
    });
    reading = own;
  };

  document.addEventListener("htmx:confirm", (event) => {
    if (event.target.id !== "editor") return;
    // Leaving the field completes what an input method is still composing.
    document.activeElement.closest(".CodeMirror [contenteditable]")?.blur();
    if (!reading) return;
    event.preventDefault();
    reading.then(() => event.detail.issueRequest(true));
  });

  // CodeMirror cannot read back several lines that the browser has put in at once, as it does for dictation.
  const insertLines = (code, event) => {
    if (event.inputType !== "insertText" || !event.data?.includes("\n")) return;
    event.preventDefault();
    code.replaceSelection(event.data);
  };

  // Drawing a line again drops the text that has not been read yet. The `matchBrackets` option does that when the field
  // is left, so these marks change only when the cursor moves.
  const markBrackets = (code) => {
    let marks = [];
    code.on("cursorActivity", () => {
      marks.forEach((mark) => mark.clear());
      const pair = !code.somethingSelected() && code.findMatchingBracket(code.getCursor());
      marks = [pair?.from, pair?.to]
        .filter(Boolean)
        .map(({ line, ch }) => code.markText({ line, ch }, { line, ch: ch + 1 }, { className: "code-bracket" }));
    });
  };

  const drawAgain = (code) => (reading ? reading.then(() => drawAgain(code)) : code.refresh());

  const create = (textarea) => {
    const isYaml = textarea.dataset.code === "yaml";
    const code = CodeMirror((element) => textarea.after(element), {
      value: textarea.value,
      mode: MODES[textarea.dataset.code],
      theme: "site",
      inputStyle: "contenteditable",
      placeholder: textarea.placeholder,
      screenReaderLabel: textarea.labels[0].textContent,
      readOnly: textarea.matches(":disabled"),
      lineNumbers: true,
      lineWrapping: true,
      viewportMargin: isYaml ? 50 : Infinity,
      extraKeys: { Tab: false, "Shift-Tab": false },
    });
    textarea.hidden = true;
    textarea.focus = () => code.focus();
    code.getInputField().setAttribute("role", "textbox");
    code.getInputField().setAttribute("aria-multiline", "true");
    code.getInputField().tabIndex = 0;
    code.addOverlay(expressions);
    markBrackets(code);
    if (isYaml) useTabs(code);
    for (const name of ["input", "compositionend"]) code.getInputField().addEventListener(name, noteInput);
    code.getInputField().addEventListener("beforeinput", (event) => insertLines(code, event));
    code.on("changes", () => {
      textarea.value = code.getValue();
      textarea.dispatchEvent(new Event("input", { bubbles: true }));
    });
    code.state.notes = [];
    editors.set(textarea, code);
  };

  // The server's messages name their lines, and are repeated below them.
  const showNotes = (within) => {
    for (const textarea of within.querySelectorAll("[data-code][aria-describedby]")) {
      const code = editors.get(textarea);
      if (!code) continue;
      code.state.notes.splice(0).forEach((clear) => clear());
      for (const note of document.getElementById(textarea.getAttribute("aria-describedby")).querySelectorAll("[data-line]")) {
        const kind = note.matches(".invalid-feedback") ? "is-error" : "is-warning";
        const line = code.addLineClass(Math.min(note.dataset.line, code.lineCount()) - 1, "background", kind);
        const message = Object.assign(document.createElement("div"), { className: `code-note ${kind}` });
        message.append(note.querySelector("span").cloneNode(true));
        const widget = code.addLineWidget(line, message);
        code.state.notes.push(() => widget.clear(), () => code.removeLineClass(line, "background", kind));
      }
    }
  };

  // CodeMirror measures its text, so it starts only once it can be seen.
  const attach = (within) => {
    for (const textarea of within.querySelectorAll("[data-code]")) {
      if (editors.has(textarea)) drawAgain(editors.get(textarea));
      else if (textarea.checkVisibility()) create(textarea);
    }
    showNotes(within);
  };

  document.addEventListener("toggle", ({ target }) => attach(target), true);
  document.addEventListener("click", ({ target }) => {
    const line = target.closest(".line-note")?.dataset.line;
    if (!line) return;
    const code = editors.get(document.getElementById("yaml"));
    code.focus();
    code.setCursor(line - 1);
  });

  pollwright.code = { attach, showNotes, editorOf: (textarea) => editors.get(textarea) };
}
