// Line numbers, a jump from an issue to its line, and a warning before typed text is lost.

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
source.form.addEventListener("submit", () => (unsaved = false));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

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
