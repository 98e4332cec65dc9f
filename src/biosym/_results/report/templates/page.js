// What every page does: follow its links, and hand over its figures, formulas and tables.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function make(name, properties = {}, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children);
  return element;
}

function download(blob, name) {
  const link = make("a", { href: URL.createObjectURL(blob), download: name.replace(/[^\p{L}\p{N}.]+/gu, "-") });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function standalone(plot) {
  const copy = plot.cloneNode(true);
  for (const target of all(".pick", copy)) target.remove();
  for (const side of ["width", "height"]) copy.setAttribute(side, plot.viewBox.baseVal[side]);
  return new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" });
}

async function picture(plot) {
  const image = make("img", { src: URL.createObjectURL(standalone(plot)) });
  await image.decode();
  const canvas = make("canvas", { width: 4 * image.naturalWidth, height: 4 * image.naturalHeight });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

function csv(rows) {
  const written = (cell) => {
    if (typeof cell !== "string") return cell ?? "";
    // An apostrophe keeps a spreadsheet from taking a text for a formula.
    const text = cell.replace(/(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
    return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return rows.map((row) => row.map(written).join(",") + "\r\n").join("");
}

function cellsOf(table) {
  const cells = (cell) => (cell.dataset.csv ? JSON.parse(cell.dataset.csv) : [cell.textContent.trim()]);
  return all("tr", table).map((row) => [...row.cells].flatMap(cells));
}

function addTools(holder, actions) {
  const tools = Object.entries(actions).map(([label, act]) => {
    const button = make("button", {}, label);
    button.onclick = async () => {
      button.textContent = await act().then(() => (label.startsWith("Copy") ? "Copied" : label), () => "The browser refused");
      setTimeout(() => (button.textContent = label), 1500);
    };
    return button;
  });
  holder.append(make("div", { className: "tools" }, ...tools));
}

const copy = async (text) => navigator.clipboard.writeText(text);

function addTableTools(holder, rows) {
  addTools(holder, {
    "Copy CSV": () => copy(csv(rows())),
    // The byte order mark tells Excel that it is UTF-8.
    "Save CSV": async () => download(new Blob(["\ufeff", csv(rows())]), `${holder.dataset.name}.csv`),
  });
}

function equip(root) {
  for (const plot of all(".plot", root)) {
    const name = plot.getAttribute("aria-label");
    addTools(plot.parentNode, {
      "Save SVG": async () => download(standalone(plot), `${name}.svg`),
      "Save PNG": async () => download(await picture(plot), `${name}.png`),
    });
  }
  for (const each of all(".equations", root)) {
    addTools(each, { "Copy text": () => copy(each.dataset.text), "Copy LaTeX": () => copy(each.dataset.latex) });
  }
  for (const each of all(".table", root)) addTableTools(each, () => cellsOf(each));
}

function markCurrent(place) {
  for (const each of all("[data-show]")) each.classList.toggle("current", each.dataset.show === String(place));
}

// The address says which view is shown, so each has a link of its own and Back works.
function route(names, show) {
  const linked = () => names.findIndex((name) => location.hash === `#${name}`);
  const pick = (event) => {
    const target = event.target.closest("[data-show]");
    if (!target || (event.type === "keydown" && event.key !== "Enter" && event.key !== " ")) return;
    event.preventDefault();
    location.hash = names[target.dataset.show];
    show(linked());
  };
  document.addEventListener("click", pick);
  document.addEventListener("keydown", pick);
  addEventListener("hashchange", () => show(linked()));
  show(linked());
}

equip(document);
