// Comforts for every page. Each page works without them.

document.cookie = `timezone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;

// A tab that nobody looks at does not poll.
document.addEventListener("htmx:beforeRequest", (event) => {
  if (document.hidden && event.target.getAttribute("hx-trigger")?.includes("every")) event.preventDefault();
});

// A live part that can't reach the server says so, since what it shows may be old.
document.addEventListener("htmx:afterRequest", (event) => {
  const status = event.detail.xhr.status;
  if (!status) return;
  document.getElementById("offline").hidden = status < 500;
  document.getElementById("signed-out").hidden = status !== 401;
});
document.addEventListener("htmx:sendError", () => (document.getElementById("offline").hidden = false));

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".account[open]")) menu.open = menu.contains(event.target);
});
document.addEventListener("keydown", (event) => {
  const menu = event.key === "Escape" && document.querySelector(".account[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});
