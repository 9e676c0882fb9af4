// Browsers offer the clipboard only on HTTPS and localhost. Elsewhere, a click selects the command.
for (const block of navigator.clipboard ? document.querySelectorAll(".command") : []) {
  const button = block.appendChild(document.createElement("button"));
  Object.assign(button, { type: "button", textContent: "Copy" });
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(block.querySelector("code").textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
