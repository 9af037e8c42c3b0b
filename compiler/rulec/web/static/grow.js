// The pages work without this script.

// A refused form is answered in place. Giving that page a plain address lets Back and Reload fetch it.
history.replaceState(null, "", document.body.dataset.address);

addEventListener("submit", (event) => {
  if (document.body.ariaBusy === "true") event.preventDefault();
  document.body.ariaBusy = "true";
});
addEventListener("pageshow", () => (document.body.ariaBusy = "false"));
addEventListener("keydown", (event) => event.key === "Escape" && (document.body.ariaBusy = "false"));
