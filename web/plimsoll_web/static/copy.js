// Copies a snippet. It is also selected, for a browser that keeps its clipboard from the page.
"use strict";

for (const button of document.querySelectorAll("[data-copies]")) {
  button.addEventListener("click", async () => {
    const snippet = document.getElementById(button.dataset.copies);
    getSelection().selectAllChildren(snippet);
    await navigator.clipboard.writeText(snippet.textContent);
    button.textContent = "Copied";
  });
}
