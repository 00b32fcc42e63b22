// Two things that the theme and its extensions leave undone.
(() => {
  "use strict";

  // sphinx-togglebutton finds its button only if the click is on a title itself, and a solution's
  // title has parts. So a click on any part is passed to the title.
  document.addEventListener(
    "click",
    (click) => {
      const title = click.target.closest?.(".admonition.toggle > .admonition-title");
      if (title && title !== click.target) {
        click.preventDefault();
        click.stopPropagation();
        title.click();
      }
    },
    true,
  );

  // On a phone, figures and tables scroll sideways. Say so, under each one that is cut off.
  document.addEventListener("DOMContentLoaded", () => {
    const observer = new ResizeObserver((entries) => {
      for (const { target } of entries) {
        const cut = target.scrollWidth > target.clientWidth + 1;
        target.nextElementSibling.hidden = !cut;
        target.tabIndex = cut ? 0 : -1;
      }
    });
    for (const wide of document.querySelectorAll("article :is(figure img, table)")) {
      const part = wide.closest("a") ?? wide;
      const [window, hint] = ["div", "p"].map((tag) => document.createElement(tag));
      window.className = "sideways";
      Object.assign(hint, { className: "sideways-hint", textContent: "Scroll sideways for the rest →" });
      part.before(window, hint);
      window.append(part);
      observer.observe(window);
    }
  });
})();
