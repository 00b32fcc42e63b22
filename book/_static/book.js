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

  // On a phone, whatever is wide scrolls sideways. Say so, under each thing that is cut off.
  const hints = new Map();
  function update(window) {
    const cut = window.scrollWidth > window.clientWidth + 1;
    hints.get(window).hidden = !cut;
    window.tabIndex = cut ? 0 : -1;
    // A table's first column stays in view, unless that would leave too little room for the others.
    const first = window.querySelector("tr > :first-child");
    const narrow = first?.offsetWidth < 0.6 * window.clientWidth;
    first?.closest("table").classList.toggle("pinned", cut && narrow);
  }
  const observer = new ResizeObserver((entries) => entries.forEach(({ target }) => update(target)));
  function watch(window, hintAfter = window) {
    const hint = document.createElement("p");
    Object.assign(hint, { className: "sideways-hint", textContent: "Scroll sideways for the rest →" });
    hintAfter.after(hint);
    hints.set(window, hint);
    update(window);
    observer.observe(window);
  }
  function enclose(part) {
    const window = Object.assign(document.createElement("div"), { className: "sideways" });
    part.before(window);
    window.append(part);
    return window;
  }

  const all = (selector) => [...document.querySelectorAll(`article ${selector}`)];
  document.addEventListener("DOMContentLoaded", () => {
    // A table that scrolls makes each column as narrow as it can, which is a word to a line.
    for (const cell of all("td")) cell.classList.toggle("sentence", cell.textContent.length > 70);
    for (const wide of all(":is(figure img, table)")) watch(enclose(wide.closest("a") ?? wide));
    for (const code of all(".highlight > pre")) watch(code, code.parentElement);
  });

  // An equation has its width only once MathJax has set it, and its fonts have come.
  addEventListener("load", async () => {
    await globalThis.MathJax?.startup?.promise;
    for (const maths of all("div.math > mjx-container")) watch(enclose(maths), maths.closest(".math"));
    for (const paragraph of all("p:has(> .math)")) watch(paragraph);
    await document.fonts.ready;
    for (const window of hints.keys()) update(window);
  });
})();
