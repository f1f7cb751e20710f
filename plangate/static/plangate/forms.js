// Keeps what is typed into a form, in this tab, until the server has taken it. The version that the form's page showed
// is kept with the text, and both are put back together: old text never passes for an answer to a newer version.

const cookie = (name) => document.cookie.match(`(?:^|; )${name}=([^;]*)`)?.[1];
const field = (form, name) => form.querySelector(`input[type=hidden][name=${name}]`);
const copyOf = (template) => document.getElementById(template).content.firstElementChild.cloneNode(true);
const isChoice = (control) => control.type === "checkbox" || control.type === "radio";
const stateOf = (control) => (isChoice(control) ? control.checked : control.value);
const controlsOf = (form) =>
  [...form.elements].filter((control) => control.name && !["hidden", "password", "file", "submit"].includes(control.type));
const valuesOf = (form) =>
  controlsOf(form).filter((control) => !isChoice(control) || control.checked).map(({ name, value }) => [name, value]);
const labelsOf = (form) =>
  controlsOf(form).filter((control) => !isChoice(control)).map(({ name, labels }) => [name, labels[0].firstChild.textContent]);

const drafts = {
  prefix: (path) => `draft ${document.body.dataset.reader} ${path} `,
  key: (form) => drafts.prefix(form.getAttribute("action")) + field(form, "form").value,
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
    labels: Object.fromEntries(labelsOf(form)),
    seen: field(form, "seen").value,
    ticket: field(form, "ticket").value,
    outlivesSending: form.hasAttribute("data-outlives-sending"),
    unsent,
  });
}

function forgetWhatWasSent() {
  const [ticket, seen, movedTo] = (cookie("sent") ?? "").split("|").map(decodeURIComponent);
  for (const key of Object.keys(sessionStorage).filter((key) => key.startsWith("draft "))) {
    const draft = drafts.read(key);
    if (draft.ticket !== ticket) continue;
    if (draft.outlivesSending) drafts.write(key, { ...draft, seen, movedTo, unsent: false });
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
  // Back can also lead to an earlier revision than the draft's, and a form never decides on more than its page shows.
  const seen = field(form, "seen");
  const showsEarlier = form.hasAttribute("data-rests-on-reading") && parseInt(seen.value) < parseInt(draft.seen);
  if (draft.seen !== shownSince && !showsEarlier) seen.value = draft.seen;

  if (draft.unsent) form.closest("details")?.setAttribute("open", "");
  // Text in an empty box speaks for itself. Anything else could pass for what is stored.
  if (controlsOf(form).some((control, n) => before[n] !== "" && before[n] !== stateOf(control))) offerToDiscard(form);
  form.dispatchEvent(new CustomEvent("restored", { bubbles: true, detail: draft }));
}

function offerToDiscard(form) {
  const note = copyOf("restored");
  note.querySelector("button").addEventListener("click", () => {
    sessionStorage.removeItem(drafts.key(form));
    form.dispatchEvent(new Event("discarded"));
    location.replace(location.pathname);
  });
  form.prepend(note);
}

// The plan or the run has moved on, and its page has no place for the text. It can still be copied.
function showStranded() {
  for (const card of document.querySelectorAll(".stranded")) card.remove();
  if (document.getElementById("unsent")) return;
  const placed = [...document.querySelectorAll("form:has([name=ticket])")].map(drafts.key);
  for (const key of Object.keys(sessionStorage).filter((key) => key.startsWith(drafts.prefix(location.pathname)))) {
    const { values, labels, unsent } = drafts.read(key);
    const texts = values.filter(([name, value]) => value && name in labels);
    if (placed.includes(key) || !unsent || !texts.length) continue;
    const card = copyOf("stranded");
    const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
    for (const [name, value] of texts) card.querySelector("dl").append(element("dt", labels[name]), element("dd", value));
    card.querySelector("button").addEventListener("click", () => {
      sessionStorage.removeItem(key);
      card.remove();
    });
    document.getElementById("main").prepend(card);
  }
}

// A new plan, once saved, is edited at its own address. Going on here would make a second one.
function follow(form, { movedTo, ...draft }) {
  drafts.write(drafts.prefix(movedTo) + field(form, "form").value, draft);
  history.replaceState(null, "", movedTo);
  location.reload();
}

function setUpForm(form) {
  const draft = drafts.read(drafts.key(form));
  const hasReturned = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
  if (field(form, "form").hasAttribute("data-refused")) {
    remember(form, true);
  } else if (draft?.movedTo && hasReturned) {
    follow(form, draft);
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

// A page that the browser kept whole has not learnt that its form was sent, and may still show a token.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// The answer to a form becomes its plain page, so that Back and a reload send nothing again.
if (document.body.hasAttribute("data-answers-form")) {
  history.replaceState(null, "", document.querySelector("link[rel=canonical]")?.href ?? location.pathname);
}

document.addEventListener("htmx:load", ({ target }) => {
  for (const form of target.querySelectorAll("form:has([name=ticket])")) setUpForm(form);
  showStranded();
});

document.addEventListener("input", ({ target, target: { form } }) => {
  if (form && field(form, "ticket") && controlsOf(form).includes(target)) remember(form, true);
});

// Signing in again, in another tab, changes the CSRF token.
document.addEventListener("submit", ({ target: form }) => {
  const token = field(form, "csrfmiddlewaretoken");
  if (token) token.value = cookie("csrftoken") ?? token.value;
  if (form.hasAttribute("data-signs-out")) sessionStorage.clear();
});
document.addEventListener("htmx:configRequest", ({ detail: { parameters } }) => {
  if (parameters.csrfmiddlewaretoken) parameters.csrfmiddlewaretoken = cookie("csrftoken");
});

// A second request would throw away the first one's answer, and with it the session that it gives.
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
