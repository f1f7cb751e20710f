// Keeps what is typed into a form, in this tab, until the server has taken it. The version that the form's page showed
// is kept with the text, and both are put back together: old text never passes for an answer to a newer version.

const cookie = (name) => document.cookie.match(`(?:^|; )${name}=([^;]*)`)?.[1];
const field = (form, name) => form.querySelector(`input[type=hidden][name=${name}]`);
const isChoice = (control) => control.type === "checkbox" || control.type === "radio";
const stateOf = (control) => (isChoice(control) ? control.checked : control.value);
const controlsOf = (form) =>
  [...form.elements].filter((control) => control.name && !["hidden", "password", "file", "submit"].includes(control.type));
const valuesOf = (form) =>
  controlsOf(form).filter((control) => !isChoice(control) || control.checked).map(({ name, value }) => [name, value]);

const drafts = {
  key: (form) => `draft ${document.body.dataset.reader} ${form.getAttribute("action")} ${field(form, "form").value}`,
  read: (key) => JSON.parse(sessionStorage.getItem(key)),
  write(key, draft) {
    sessionStorage.removeItem(key);
    try {
      sessionStorage.setItem(key, JSON.stringify(draft));
    } catch {
      // The text is larger than the browser stores. The editor still warns before it is left.
    }
  },
};

function remember(form, unsent) {
  drafts.write(drafts.key(form), {
    values: valuesOf(form),
    seen: field(form, "seen").value,
    ticket: field(form, "ticket").value,
    outlivesSending: form.hasAttribute("data-outlives-sending"),
    unsent,
  });
}

function forgetWhatWasSent() {
  const [ticket, seen] = (cookie("sent") ?? "").split("|");
  for (const key of Object.keys(sessionStorage).filter((key) => key.startsWith("draft "))) {
    const draft = drafts.read(key);
    if (draft.ticket !== ticket) continue;
    if (draft.outlivesSending) drafts.write(key, { ...draft, seen, unsent: false });
    else sessionStorage.removeItem(key);
    document.cookie = "sent=; path=/; max-age=0";
  }
}

function putBack(form, draft) {
  const before = controlsOf(form).map(stateOf);
  for (const control of controlsOf(form)) {
    const typed = draft.values.filter(([name]) => name === control.name).map(([, value]) => value);
    if (isChoice(control)) control.checked = typed.includes(control.value) && !control.disabled;
    else if (typed.length) control.value = typed[0];
  }
  // A page that lists the changes since that version has brought its reader up to date.
  const shownSince = new URLSearchParams(location.search).get("since");
  if (draft.seen !== shownSince) field(form, "seen").value = draft.seen;

  if (draft.unsent) form.closest("details")?.setAttribute("open", "");
  // Text in an empty box speaks for itself. Anything else could pass for what is stored.
  if (controlsOf(form).some((control, n) => before[n] !== "" && before[n] !== stateOf(control))) offerToDiscard(form);
  form.dispatchEvent(new CustomEvent("restored", { bubbles: true, detail: draft }));
}

function offerToDiscard(form) {
  const note = document.getElementById("restored").content.firstElementChild.cloneNode(true);
  note.querySelector("button").addEventListener("click", () => {
    sessionStorage.removeItem(drafts.key(form));
    form.dispatchEvent(new Event("discarded"));
    location.replace(location.pathname);
  });
  form.prepend(note);
}

function setUpForm(form) {
  const draft = drafts.read(drafts.key(form));
  const hasReturned = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
  if (field(form, "form").hasAttribute("data-refused")) {
    remember(form, true);
  } else if (draft && (draft.unsent || hasReturned)) {
    putBack(form, draft);
    remember(form, draft.unsent);
  } else if (form.hasAttribute("data-rests-on-reading")) {
    remember(form, false);
  } else {
    sessionStorage.removeItem(drafts.key(form));
  }
}

forgetWhatWasSent();

// The answer to a form becomes its plain page, so that Back and a reload send nothing again.
if (document.body.hasAttribute("data-answers-form")) {
  history.replaceState(null, "", document.querySelector("link[rel=canonical]")?.href ?? location.pathname);
}

document.addEventListener("htmx:load", ({ target }) => {
  for (const form of target.querySelectorAll("form:has([name=ticket])")) setUpForm(form);
});

document.addEventListener("input", ({ target: { form } }) => form && field(form, "ticket") && remember(form, true));

// Signing in again, in another tab, changes the CSRF token.
document.addEventListener("submit", ({ target: form }) => {
  const token = field(form, "csrfmiddlewaretoken");
  if (token) token.value = cookie("csrftoken") ?? token.value;
  if (form.hasAttribute("data-signs-out")) sessionStorage.clear();
});
document.addEventListener("htmx:configRequest", ({ detail: { parameters } }) => {
  if (parameters.csrfmiddlewaretoken) parameters.csrfmiddlewaretoken = cookie("csrftoken");
});

// A second request would throw away the first one's answer, which the server can give only once.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.hasAttribute("data-sends-once")) return;
  if (event.timeStamp < form.busyUntil) event.preventDefault();
  else form.busyUntil = event.timeStamp + 10_000;
});

// The second click of a double click may land on the next page, on a button that its reader has not seen.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});
