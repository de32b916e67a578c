// Lists the text of a report that is clipped, leaves its box, or lies on other text.
() => {
  const SLACK = 1.5; // pixels
  const faults = [];
  const isInside = (rect, box) => rect.left >= box.left - SLACK && rect.right <= box.right + SLACK;
  const overlap = (a, b) => Math.min(a.right, b.right) > Math.max(a.left, b.left) &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
  // It must take the keyboard, and say in words that it scrolls.
  const plainlyScrolls = (box) => getComputedStyle(box).overflowX === "auto" && box.tabIndex === 0 &&
    parseFloat(getComputedStyle(box, "::before").paddingBottom) >= 16;
  const rectsOf = (node, start, end) => {
    const range = document.createRange();
    range.setStart(node, start);
    range.setEnd(node, end);
    return [...range.getClientRects()].filter((rect) => rect.width);
  };

  const measured = new Map();
  const measure = (box) => {
    if (!measured.has(box)) {
      const { display, overflowY } = getComputedStyle(box);
      const isBox = display !== "inline" && !(box instanceof SVGElement);
      measured.set(box, { isBox, overflowY, scrolls: plainlyScrolls(box), edges: box.getBoundingClientRect() });
    }
    return measured.get(box);
  };

  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode());) {
    const text = node.data.trim();
    if (!text || node.parentElement.closest("style")) continue;
    const start = node.data.indexOf(text);
    const rects = rectsOf(node, start, start + text.length);
    const report = (fault) => faults.push(`${fault}: ${text.slice(0, 60)}`);
    if (parseFloat(getComputedStyle(node.parentElement).fontSize) < 8) report("too small to read");
    for (let box = node.parentElement; box; box = box.parentElement) {
      const { isBox, overflowY, scrolls, edges } = measure(box);
      if (!isBox || box.matches(".nt-plot > div")) continue; // Ticks stand around their plot.
      if (scrolls) break;
      const isCutOff = overflowY !== "visible" &&
        rects.some((rect) => rect.bottom > edges.bottom + SLACK || rect.top < edges.top - SLACK);
      if (isCutOff || !rects.every((rect) => isInside(rect, edges))) {
        report(`leaves its ${box.localName}`);
        break;
      }
    }
    if (!node.parentElement.closest("td:not(.nt-words), .nt-tiles b")) continue;
    for (const figure of node.data.matchAll(/\d[\d,.]*%?/g)) {
      const parts = rectsOf(node, figure.index, figure.index + figure[0].length);
      if (new Set(parts.map((rect) => Math.round(rect.top))).size > 1) report("is a split figure");
    }
  }
  for (const plot of document.querySelectorAll(".nt-plot")) {
    const ticks = [...plot.querySelectorAll("span")].map((tick) => [tick.textContent, tick.getBoundingClientRect()]);
    for (const [at, [text, rect]] of ticks.entries()) {
      if (ticks.slice(at + 1).some(([, other]) => overlap(rect, other))) faults.push(`lies on another tick: ${text}`);
    }
  }
  const root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.push("the page is wider than the screen");
  return faults;
}
