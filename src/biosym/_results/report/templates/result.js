const views = all(".view");

route(views.map((_, place) => `model-${place + 1}`), (linked) => {
  const place = Math.max(linked, 0);
  for (const view of views) view.hidden = view !== views[place];
  markCurrent(place);
  if (linked >= 0) views[place].scrollIntoView({ block: "nearest" });
});
