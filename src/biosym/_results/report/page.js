function show(id, reveal) {
  for (const view of document.querySelectorAll(".view")) view.hidden = view.id !== id;
  for (const each of document.querySelectorAll("[data-show]")) {
    each.classList.toggle("current", each.dataset.show === id);
  }
  if (reveal) document.getElementById(id).scrollIntoView({ block: "nearest" });
}

function pick(event) {
  const target = event.target.closest("[data-show]");
  if (!target || (event.type === "keydown" && event.key !== "Enter" && event.key !== " ")) return;
  event.preventDefault();
  show(target.dataset.show, true);
}

document.addEventListener("click", pick);
document.addEventListener("keydown", pick);
show(document.querySelector(".view:not([hidden])").id, false);
