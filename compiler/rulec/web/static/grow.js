// The pages work without this script.

// A refused form is answered in place. Giving that page a plain address lets Back and Reload fetch it.
history.replaceState(null, "", document.body.dataset.address);

addEventListener("submit", (event) => {
  if (document.body.ariaBusy === "true") event.preventDefault();
  document.body.ariaBusy = "true";
});
// Back must show the server's present state, not a page or form values that the browser has kept.
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});
addEventListener("keydown", (event) => event.key === "Escape" && (document.body.ariaBusy = "false"));
