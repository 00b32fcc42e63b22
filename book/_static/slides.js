// Shows a deck one slide at a time. Without this script, the slides lie one below the other.
(async () => {
  "use strict";

  const [WIDTH, HEIGHT] = [1280, 720];
  const [LARGEST, SMALLEST] = [34, 16]; // of a slide's type, in pixels
  const FORWARD = ["ArrowRight", "ArrowDown", "PageDown", " ", "Enter"];
  const BACK = ["ArrowLeft", "ArrowUp", "PageUp", "Backspace"];
  const slides = [...document.querySelectorAll(".slide")];
  const nav = document.querySelector("nav");
  const [previous, next] = nav.querySelectorAll("button");
  let current = 0;

  const tooWide = (part) => part.scrollWidth > part.clientWidth + 1;
  const tooHigh = (part) => part.scrollHeight > part.clientHeight + 1;

  // Shrinks the type until the content fits. Returns how large that leaves type and picture.
  function shrink(content, beside) {
    content.classList.toggle("beside", beside);
    const picture = content.querySelector("img");
    let size = picture ? 26 : LARGEST;
    for (; ; size -= 1) {
      content.style.setProperty("--size", `${size}px`);
      if (!tooWide(content) && !tooHigh(content)) break;
      if (size === SMALLEST) return 0;
    }
    if (!picture) return size;
    const { width, height, naturalWidth, naturalHeight } = picture;
    return size * Math.min(width / naturalWidth, height / naturalHeight);
  }

  // Points go beside or above their block. A tall picture gets the slide's height, if the words fit.
  function fit(content) {
    const both = content.children.length === 2;
    shrink(content, both && shrink(content, true) > shrink(content, false));
    const [picture, another] = content.querySelectorAll("img");
    if (!picture || another || picture.naturalWidth > 1.65 * picture.naturalHeight) return;
    content.parentElement.classList.add("tall");
    if (shrink(content, false)) return;
    content.parentElement.classList.remove("tall");
    shrink(content, both);
  }

  function show(number) {
    current = Math.max(0, Math.min(slides.length - 1, number));
    slides.forEach((slide, each) => slide.classList.toggle("current", each === current));
    nav.querySelector("output").value = `${current + 1} / ${slides.length}`;
    previous.disabled = current === 0;
    next.disabled = current === slides.length - 1;
    const block = slides[current].querySelector(".block");
    block?.parentElement.classList.toggle("cut", tooWide(block));
  }

  function turnTo(number) {
    show(number);
    history.replaceState(null, "", `#${current + 1}`);
    scrollTo(0, 0);
  }

  function arrange() {
    // Not innerWidth, which on a phone has grown to hold the slides that were just measured.
    const { clientWidth: width, clientHeight: height } = document.documentElement;
    document.body.className = width < 700 && width < height ? "upright" : "stage";
    document.body.style.setProperty("--scale", Math.min(width / WIDTH, height / HEIGHT));
    show(current);
  }

  function onKey(press) {
    if (press.altKey || press.ctrlKey || press.metaKey) return;
    if (press.key === "Enter" && press.target.closest("a, button")) return;
    if (press.key === " " && press.target.closest("button")) return;
    if (BACK.includes(press.key) || (press.key === " " && press.shiftKey)) turnTo(current - 1);
    else if (FORWARD.includes(press.key)) turnTo(current + 1);
    else if (press.key === "Home") turnTo(0);
    else if (press.key === "End") turnTo(slides.length - 1);
    else if (press.key.toLowerCase() !== "f") return;
    else if (document.fullscreenElement) document.exitFullscreen();
    else document.documentElement.requestFullscreen?.();
    press.preventDefault();
  }

  function onClick(click) {
    const button = click.target.closest("button");
    if (button) {
      turnTo(current + Number(button.dataset.step));
      if (click.detail) button.blur(); // or the space bar would press it again
    } else if (!click.target.closest("a, nav") && getSelection().isCollapsed) {
      turnTo(current + (click.clientX < innerWidth / 3 ? -1 : 1));
    }
  }

  // A swipe is one finger. It turns no page where it scrolls something, or moves a zoomed page.
  let start = null;
  function onTouch({ touches, target }) {
    const scrolls = target.closest(".cut .block") || visualViewport.scale > 1.01;
    start = touches.length === 1 && !scrolls ? touches[0] : null;
  }
  function onRelease({ changedTouches: [end] }) {
    if (!start) return;
    const [across, down] = [end.clientX - start.clientX, end.clientY - start.clientY];
    if (Math.abs(across) > Math.max(40, Math.abs(down))) turnTo(current - Math.sign(across));
  }

  const followAddress = () => show((parseInt(location.hash.slice(1), 10) || 1) - 1);

  // Each slide is measured at its full size, once its pictures and its maths are there.
  document.body.style.visibility = "hidden";
  await new Promise((loaded) => addEventListener("load", loaded));
  await window.MathJax?.startup?.promise;
  document.body.getBoundingClientRect(); // a layout, so that the fonts of the maths start to load
  await document.fonts.ready;
  document.querySelectorAll(".content").forEach(fit);
  arrange();
  followAddress();
  document.body.style.visibility = "";
  nav.hidden = false;

  addEventListener("resize", arrange);
  addEventListener("hashchange", followAddress);
  document.addEventListener("keydown", onKey);
  document.body.addEventListener("click", onClick);
  document.addEventListener("touchstart", onTouch);
  document.addEventListener("touchend", onRelease);
})();
