// Line numbers, a jump from an issue to its line, a chosen file's text in the box, and a warning before text is lost.

const WHY_UNCHECKED = {
  401: "You are signed out, so this text is not checked. Sign in again, and go on typing.",
  413: "This is too large to be a plan.",
};

const source = document.getElementById("source");
const gutter = source.previousElementSibling;
let unsaved = source.hasAttribute("data-unsaved");

function numberLines() {
  gutter.textContent = source.value.split("\n").map((_, index) => index + 1).join("\n");
  gutter.scrollTop = source.scrollTop;
}

gutter.hidden = false;
numberLines();
source.addEventListener("scroll", () => (gutter.scrollTop = source.scrollTop));
source.addEventListener("input", () => {
  unsaved = true;
  numberLines();
});
source.form.addEventListener("restored", ({ detail: draft }) => {
  unsaved = draft.unsent;
  numberLines();
  htmx.trigger(source, "check");
});
for (const event of ["submit", "discarded"]) source.form.addEventListener(event, () => (unsaved = false));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

// Issues of an earlier text must not pass for those of this one.
source.form.addEventListener("htmx:afterRequest", ({ detail: { xhr } }) => {
  const [findings, unchecked, loaded] = ["findings", "unchecked", "loaded"].map((id) => document.getElementById(id));
  findings.hidden = xhr.status !== 200;
  unchecked.hidden = !findings.hidden;
  unchecked.textContent = WHY_UNCHECKED[xhr.status] ?? "The server did not check this text. It tries again as you type.";
  if (!loaded) return;
  source.value = loaded.value;
  source.form.elements.file.value = "";
  loaded.remove();
  source.dispatchEvent(new Event("input", { bubbles: true }));
});

document.addEventListener("click", (event) => {
  const line = event.target.closest("[data-line]")?.dataset.line - 1;
  if (!(line >= 0)) return;
  event.preventDefault();
  const lines = source.value.split("\n");
  const start = lines.slice(0, line).reduce((length, text) => length + text.length + 1, 0);
  source.focus();
  source.setSelectionRange(start, start + (lines[line]?.length ?? 0));
  source.scrollTop = line * parseFloat(getComputedStyle(source).lineHeight) - source.clientHeight / 3;
});
