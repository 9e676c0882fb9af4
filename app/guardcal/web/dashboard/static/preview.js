// The button that confirms would act on the previewed values, not on those edited since.
document.querySelector("form.fields")?.addEventListener("input", () => {
  document.querySelector("#preview")?.remove();
});
