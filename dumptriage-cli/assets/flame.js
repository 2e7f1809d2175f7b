// @ts-check
// Zoom, search and keyboard for each flame graph in the document.
"use strict";

/**
 * @typedef {object} Frame
 * @property {SVGElement} element
 * @property {string} name
 * @property {string} numbers
 * @property {number} start Percent of the whole graph.
 * @property {number} width
 * @property {Frame | undefined} parent
 * @property {Frame[]} children
 */

/**
 * The frames, parents first.
 * @param {Element} tree
 * @returns {Frame[]}
 */
function readFrames(tree) {
  /** @type {Frame[]} */
  const stack = [];
  return Array.from(tree.querySelectorAll("svg"), (element) => {
    const [name, numbers] = (element.querySelector("title")?.textContent ?? "").split("\n");
    stack.length = Number(element.getAttribute("aria-level")) - 1;
    /** @type {Frame} */
    const frame = {
      element,
      name,
      numbers,
      start: parseFloat(element.getAttribute("x") ?? ""),
      width: parseFloat(element.getAttribute("width") ?? ""),
      parent: stack[stack.length - 1],
      children: [],
    };
    frame.parent?.children.push(frame);
    stack.push(frame);
    return frame;
  });
}

/**
 * Gives `target` and the frames above it the whole width.
 * @param {Frame[]} frames
 * @param {Frame} target
 * @param {number} pixels The graph's width.
 */
function zoomTo(frames, target, pixels) {
  const above = new Set();
  for (let frame = target.parent; frame; frame = frame.parent) above.add(frame);
  const inside = new Set([target]);
  const scale = 100 / (target.width || 1e-6);
  for (const frame of frames) {
    if (frame.parent && inside.has(frame.parent)) inside.add(frame);
    const isAbove = above.has(frame);
    const width = isAbove ? 100 : frame.width * scale;
    const { classList } = frame.element;
    classList.toggle("above", isAbove);
    classList.toggle("outside", !isAbove && !inside.has(frame));
    classList.toggle("narrow", (width * pixels) / 100 < 28);
    if (classList.contains("outside")) continue;
    frame.element.setAttribute("x", `${isAbove ? 0 : (frame.start - target.start) * scale}%`);
    frame.element.setAttribute("width", `${width}%`);
  }
}

/**
 * Marks the frames whose names hold `text`, and returns the percentage that they cover.
 * @param {Frame[]} frames
 * @param {string} text
 * @returns {number}
 */
function markMatches(frames, text) {
  const covered = new Set();
  let share = 0;
  for (const frame of frames) {
    const matches = text !== "" && frame.name.toLowerCase().includes(text.toLowerCase());
    frame.element.classList.toggle("matched", matches);
    frame.element.classList.toggle("unmatched", text !== "" && !matches);
    if (matches && !covered.has(frame.parent)) share += frame.width;
    if (matches || covered.has(frame.parent)) covered.add(frame);
  }
  return share;
}

/**
 * The visible frame that an arrow key leads to.
 * @param {Frame} frame
 * @param {string} key
 * @returns {Frame | undefined}
 */
function neighbour(frame, key) {
  /** @type {(other: Frame) => boolean} */
  const isShown = (other) => !other.element.classList.contains("outside");
  /** @type {(other: Frame) => number} */
  const y = (other) => Number(other.element.getAttribute("y"));
  const siblings = (frame.parent?.children ?? []).filter(isShown);
  const widest = frame.children.filter(isShown).sort((a, b) => b.width - a.width)[0];
  const vertical = [frame.parent, widest];
  switch (key) {
    case "ArrowLeft": return siblings[siblings.indexOf(frame) - 1];
    case "ArrowRight": return siblings[siblings.indexOf(frame) + 1];
    case "ArrowUp": return vertical.find((other) => other && y(other) < y(frame));
    case "ArrowDown": return vertical.find((other) => other && y(other) > y(frame));
    default: return undefined;
  }
}

/** @param {Element} graph */
function animateFlame(graph) {
  const tree = graph.querySelector(".frames");
  const search = graph.querySelector("input");
  const reset = graph.querySelector("button");
  const status = graph.querySelector("output");
  const frames = tree ? readFrames(tree) : [];
  if (!tree || !search || !reset || !status || frames.length === 0) return;
  let current = frames[0];

  /** @type {(frame: Frame) => void} */
  const describe = (frame) => {
    status.textContent = `${frame.name}: ${frame.numbers}`;
  };
  /** The graph is one stop of the Tab key. @type {(frame: Frame) => void} */
  const select = (frame) => {
    current.element.removeAttribute("tabindex");
    current = frame;
    frame.element.setAttribute("tabindex", "0");
  };
  /** @type {(frame: Frame) => void} */
  const zoom = (frame) => {
    zoomTo(frames, frame, graph.getBoundingClientRect().width || 1000);
    reset.disabled = frame === frames[0];
  };

  for (const frame of frames) {
    frame.element.addEventListener("mouseenter", () => describe(frame));
    frame.element.addEventListener("click", () => {
      zoom(frame);
      select(frame);
    });
    frame.element.addEventListener("keydown", (event) => {
      if (event.key === "Enter" || event.key === " ") zoom(frame);
      else if (event.key === "Escape") zoom(frames[0]);
      else if (event.key.startsWith("Arrow")) select(neighbour(frame, event.key) ?? frame);
      else return;
      event.preventDefault();
      current.element.focus();
      describe(current);
    });
  }
  reset.addEventListener("click", () => zoom(frames[0]));
  search.addEventListener("input", () => {
    const share = markMatches(frames, search.value);
    status.textContent = search.value === "" ? "" : `Matches cover ${share.toFixed(1)}%`;
  });
  select(frames[0]);
  zoom(frames[0]);
}

document.querySelectorAll(".flame").forEach(animateFlame);
