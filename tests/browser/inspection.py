"""Open a rendered page in Chromium as a reader with no network would, and list what is wrong."""

from collections import defaultdict
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from bs4 import BeautifulSoup

PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 900}

# MathJax's own promise covers the first typesetting. Folded text is opened, to be measured too.
SETTLE = """async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  for (const each of document.querySelectorAll("details")) each.open = true;
  for (const each of document.querySelectorAll(".toggle-hidden")) {
    each.classList.remove("toggle-hidden");
  }
}"""

MATHS = r"""() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const raw = all(".math").filter((each) => !each.querySelector("mjx-container"));
  // An unknown command is no error to MathJax, which prints it in red.
  const wrong = all('mjx-merror, mjx-mtext[style*="red"]').map((e) => e.closest("mjx-container"));
  const prose = (document.querySelector("article") ?? document.body).cloneNode(true);
  for (const each of prose.querySelectorAll("pre, code, script, .math, mjx-container")) {
    each.remove();
  }
  const stray = prose.textContent.match(/\$\$|\$[^\s$][^$]{0,80}\$|\\[a-z]{2,}|```/g) ?? [];
  return [...[...raw, ...wrong].map((each) => each.textContent), ...stray];
}"""

# Where Sphinx is given no description, it writes the file's name.
UNDESCRIBED = r"""() => [...document.images]
  .filter(({ alt }) => !alt.trim() || /\.(png|jpe?g|svg|gif)$/i.test(alt.trim()))
  .map((image) => image.getAttribute("src").slice(0, 80))"""

# What sticks out must be inside something that scrolls. To be cut off is no better.
OVERFLOW = """() => {
  const root = document.documentElement;
  const scrolls = (each) => each && each !== document.body && each.tagName !== "ARTICLE"
    && (/auto|scroll/.test(getComputedStyle(each).overflowX) || scrolls(each.parentElement));
  const visible = "article *:not(mjx-assistive-mml, mjx-assistive-mml *)";
  const wide = [...document.querySelectorAll(visible)]
    .filter((each) => each.getBoundingClientRect().right > root.clientWidth + 1)
    .filter((each) => !scrolls(each.parentElement))
    .map((each) => each.outerHTML.slice(0, 100));
  if (root.scrollWidth > root.clientWidth) wide.unshift(`the page is ${root.scrollWidth} px wide`);
  return wide.slice(0, 3);
}"""

# Each run of letters and digits in a table that lies on more than one line. The index is a
# list of long dotted names that is only laid out by a table.
BROKEN = r"""() => [...document.querySelectorAll("table:not(.indextable)")].flatMap((table) => {
  const texts = document.createTreeWalker(table, NodeFilter.SHOW_TEXT), broken = [];
  for (let text, range = new Range(); (text = texts.nextNode()); ) {
    for (const { 0: word, index } of text.data.matchAll(/\w+/g)) {
      range.setStart(text, index);
      range.setEnd(text, index + word.length);
      const lines = new Set([...range.getClientRects()].map(({ top }) => top));
      if (lines.size > 1) broken.push(word);
    }
  }
  return broken;
})"""

# The contrast of a hint with what lies behind it, in either theme, where it is under WCAG's 4.5.
FAINT = r"""() => ["dark", "light"].flatMap((theme) => {
  document.documentElement.dataset.theme = theme;
  const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
  const linear = (value) => (value < 11 ? value / 3294 : ((value + 14) / 269) ** 2.4);
  const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b);
  const behind = (each) => {
    const colour = each ? channels(getComputedStyle(each).backgroundColor) : [255, 255, 255];
    return colour.length === 3 ? colour : behind(each.parentElement);
  };
  return [...document.querySelectorAll(".sideways-hint:not([hidden])")].flatMap((hint) => {
    const both = [channels(getComputedStyle(hint).color), behind(hint)].map(luminance);
    const contrast = (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05);
    return contrast < 4.5 ? [`${theme}: ${contrast.toFixed(1)}`] : [];
  });
})"""


@contextmanager
def opened(browser, path, **options):
    """The loaded page, and its faults so far by kind. No request leaves the browser."""
    faults = defaultdict(list)

    def guard(route):
        if route.request.url.startswith("file:///"):
            route.continue_()
        else:
            faults["outside request"].append(route.request.url)
            route.abort()

    def listen(message):
        if message.type == "error" and message.location["url"] not in faults.get(
            "outside request", ()
        ):
            faults["console error"].append(f"{message.text} {message.location['url']}")

    with browser.new_context(
        **{"viewport": PHONE, "service_workers": "block"} | options
    ) as context:
        context.route("**/*", guard)
        context.route_web_socket("**/*", lambda ws: faults["outside request"].append(ws.url))
        page = context.new_page()
        page.on("console", listen)
        page.on("pageerror", lambda error: faults["console error"].append(str(error)))
        page.goto(path.as_uri(), wait_until="networkidle")
        page.wait_for_load_state("load")  # on a busy machine, the network falls idle before that
        yield page, faults


def inspect(browser, path, site):
    """Each kind of fault that a page of a site has, with its instances."""
    with opened(browser, path) as (page, faults):
        page.evaluate(SETTLE)
        faults["unrendered maths"] = page.evaluate(MATHS)
        faults["no alt text"] = page.evaluate(UNDESCRIBED)
        faults["broken name"] = page.evaluate(BROKEN)
        faults["faint hint"] = page.evaluate(FAINT)
        links = page.eval_on_selector_all("a[href]", "links => links.map(link => link.href)")
        faults["dead link"] = sorted(link for link in set(links) if is_dead(link, site))
        for viewport in (PHONE, DESKTOP):
            page.set_viewport_size(viewport)
            faults["overflow"] += page.evaluate(OVERFLOW)
    return {kind: found for kind, found in faults.items() if found}


def is_dead(link, site):
    """Whether a link to a file misses the site, or its anchor. Web links are not followed."""
    parts = urlsplit(link)
    if parts.scheme != "file":
        return False
    target = Path(url2pathname(parts.path))
    if not (target.is_file() and target.is_relative_to(site)):
        return True
    return bool(parts.fragment) and unquote(parts.fragment) not in anchors(target)


@cache
def anchors(path):
    return {tag["id"] for tag in BeautifulSoup(path.read_bytes(), "html.parser").find_all(id=True)}
