// Search. The page is whole without it, and it makes no markup: it only hides, opens and highlights.
const MOST_OPENED = 20; // items, since laying out every match of a common word takes seconds
const MOST_HIGHLIGHTS = 2000;
const box = document.querySelector("nav input");
const items = [...document.querySelectorAll(".item")];
let texts;
let opened = [];

function search() {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  texts ??= items.map((item) => item.textContent.toLowerCase());
  items.forEach((item, at) => (item.hidden = !words.every((word) => texts[at].includes(word))));
  const searching = document.body.classList.toggle("searching", words.length > 0);
  for (const section of document.querySelectorAll("section")) {
    section.hidden = searching && !section.querySelector(".item:not([hidden])");
  }
  const found = searching ? items.filter((item) => !item.hidden) : [];
  const said = found.length === 1 ? "1 match" : `${found.length || "No"} matches`;
  document.querySelector("nav output").value = searching ? said : "";

  for (const details of opened) details.open = false;
  opened = [];
  const ranges = found.slice(0, MOST_OPENED).flatMap((item) => matches(item, words)).slice(0, MOST_HIGHLIGHTS);
  for (const range of ranges) reveal(range.startContainer.parentElement);
  CSS.highlights?.set("found", new Highlight(...ranges));
}

function matches(item, words) {
  const pattern = new RegExp(words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "gi");
  const walker = document.createTreeWalker(item, NodeFilter.SHOW_TEXT);
  const ranges = [];
  while (ranges.length < MOST_HIGHLIGHTS && walker.nextNode()) {
    const node = walker.currentNode;
    for (const { index, 0: text } of node.data.matchAll(pattern)) {
      const ends = { startContainer: node, startOffset: index, endContainer: node, endOffset: index + text.length };
      ranges.push(new StaticRange(ends));
    }
  }
  return ranges;
}

function reveal(element) {
  for (let details; (details = element.closest("details:not([open])")); ) {
    details.open = true;
    opened.push(details);
  }
}

let timer;
box.hidden = false;
box.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(search, items.length > 200 ? 150 : 0);
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== box) {
    event.preventDefault();
    box.focus();
  }
});
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#thread-"]');
  if (link) Object.assign(document.querySelector(link.hash), { open: true, hidden: false });
});
