// Pan, zoom, find and a details panel for the graph. Without this it still scrolls, and each node is a link.

const READABLE = 0.75;
const SMALLEST = 0.1;

function setUpGraph(graph) {
  const [view, drawing, tools, details] = [".graph-view", ".drawing", ".graph-tools", ".graph-details"].map((part) =>
    graph.querySelector(part),
  );
  const nodes = [...drawing.querySelectorAll(".node")];
  const { width, height } = drawing.viewBox.baseVal;
  let scale = 1;
  let current = nodes[0];
  let opener;
  if (!current) return;

  function zoom(wanted, x = view.clientWidth / 2, y = view.clientHeight / 2) {
    const before = scale;
    scale = Math.min(2, Math.max(wanted, SMALLEST));
    const [left, top] = [view.scrollLeft, view.scrollTop];
    drawing.setAttribute("width", width * scale);
    drawing.setAttribute("height", height * scale);
    view.scrollTo(((left + x) * scale) / before - x, ((top + y) * scale) / before - y);
  }

  const fitting = () => Math.min(1, (view.clientWidth - 2) / width, (parseFloat(getComputedStyle(view).maxHeight) - 2) / height);

  function centre(node) {
    const [box, frame] = [node.getBoundingClientRect(), view.getBoundingClientRect()];
    view.scrollBy(box.x + box.width / 2 - frame.x - frame.width / 2, box.y + box.height / 2 - frame.y - frame.height / 2);
  }

  // The graph is one stop for Tab, however many nodes it has. The arrow keys move within it.
  function moveTo(node) {
    current.classList.remove("chosen");
    current.setAttribute("tabindex", -1);
    current = node;
    node.setAttribute("tabindex", 0);
  }

  const showDetails = (shown) => (details.hidden = !graph.classList.toggle("detailed", shown));

  async function open(node, from = node) {
    opener = from;
    moveTo(node);
    node.classList.add("chosen");
    await htmx.ajax("GET", node.getAttribute("href"), { source: details, target: details.lastElementChild });
    showDetails(true);
    if (scale < READABLE) zoom(READABLE);
    centre(node);
    details.focus();
  }

  function close() {
    showDetails(false);
    moveTo(nodes.includes(opener) ? opener : current);
    (opener.isConnected ? opener : current).focus();
  }

  nodes.forEach((node) => node.setAttribute("tabindex", node === current ? 0 : -1));
  tools.hidden = false;
  view.classList.add("pans");
  zoom(Math.max(READABLE, fitting()), 0, 0);
  centre(current);
  // Zooming must not move the page under the pointer.
  view.style.height = `${Math.max(view.offsetHeight, 220)}px`;

  graph.addEventListener("click", (event) => {
    const [node, button] = [event.target.closest(".node"), event.target.closest("button")];
    if (node && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      open(node);
    } else if (button?.dataset.zoom) zoom(scale * button.dataset.zoom);
    else if (button?.hasAttribute("data-fit")) zoom(fitting());
    else if (button?.hasAttribute("data-close")) close();
  });

  graph.addEventListener("keydown", (event) => {
    const at = nodes.indexOf(event.target);
    const steps = { ArrowDown: at + 1, ArrowRight: at + 1, ArrowUp: at - 1, ArrowLeft: at - 1, Home: 0, End: nodes.length - 1 };
    if (at >= 0 && nodes[steps[event.key]]) {
      event.preventDefault();
      moveTo(nodes[steps[event.key]]);
      current.focus();
    } else if (event.key === "Escape" && !details.hidden) close();
  });

  view.addEventListener("pointermove", (event) => {
    if (event.buttons === 1 && event.pointerType === "mouse") view.scrollBy(-event.movementX, -event.movementY);
  });

  view.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const frame = view.getBoundingClientRect();
    zoom(scale * Math.exp(-event.deltaY / 300), event.clientX - frame.x, event.clientY - frame.y);
  }, { passive: false });

  // Each Enter goes on to the next step that matches.
  tools.querySelector("input")?.addEventListener("keydown", ({ key, target: input }) => {
    if (key !== "Enter") return;
    const [wanted, from] = [input.value.toLowerCase(), nodes.indexOf(current) + 1];
    const onward = [...nodes.slice(from), ...nodes.slice(0, from)];
    const found = onward.find((node) => node.dataset.node === wanted) ?? onward.find((node) => node.textContent.toLowerCase().includes(wanted));
    input.setAttribute("aria-invalid", !found);
    if (found) open(found, input).then(() => input.focus());
  });

  // A step's name anywhere on the page leads to its place in the graph.
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-step]");
    const node = link && nodes.find((node) => node.dataset.node === link.dataset.step);
    if (!node || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    graph.scrollIntoView({ block: "nearest" });
    open(node, link);
  });
}

function applyStates({ states, taken }) {
  for (const node of document.querySelectorAll(".drawing .node")) {
    const state = Object.hasOwn(states, node.dataset.node) ? states[node.dataset.node] : "";
    if (node.dataset.state !== state) node.dataset.state = node.querySelector(".state").textContent = state;
  }
  const edges = new Set(taken);
  for (const edge of document.querySelectorAll(".drawing .edge")) edge.classList.toggle("taken", edges.has(edge.dataset.edge));
}

document.addEventListener("htmx:load", ({ target }) => {
  const within = (selector) => (target.matches(selector) ? target : target.querySelector(selector));
  const [graph, update] = [within(".graph"), within("[data-graph-states]")];
  if (graph) setUpGraph(graph);
  if (update) applyStates(JSON.parse(update.dataset.graphStates));
});
