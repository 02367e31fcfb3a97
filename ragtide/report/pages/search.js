// Searching the conversations: in any case, width and Chinese script, the closest matches first and marked.

const HAN = /\p{Script=Han}/u;
const SPACE_BY_HAN = /(?<=\p{Script=Han})\s+|\s+(?=\p{Script=Han})/gu;
const foldCharacters = (text) => text.normalize("NFKC").toLowerCase().replace(/[一-鿿]/g, (han) => simplified[han] ?? han);
/** Chinese is written with and without spaces around digits and Latin words, so those spaces do not count. */
const fold = (text) => foldCharacters(text).replace(/\s+/g, " ").replace(SPACE_BY_HAN, "");
const foldedTexts = new WeakMap();

const wordsOf = (search) => foldCharacters(search).split(/\s+/).filter(Boolean);

/** 0 if the question has all the words, 1 with its answers, 2 with its passages and reasons, or else -1. */
function closeness(item, words) {
  if (!words.length) return 0;
  if (!foldedTexts.has(texts)) foldedTexts.set(texts, texts.map((text) => fold(text ?? "")));
  const folded = foldedTexts.get(texts);
  const sides = [item.new, item.old].filter(Boolean);
  const passages = sides.flatMap((side) => side.passages ?? []);
  const said = [...item.references, ...item.history.flat(), ...sides.map((side) => side.answer)];
  const rest = [...passages.flat(), ...sides.flatMap((side) => [side.error, ...side.scores.map((s) => s?.[4] ?? 0)])];
  const names = [item.talk, ...item.gold, ...[...item.gold, ...passages.map(([, source]) => texts[source])].map(titleOf)];
  let missing = words;
  return [
    [folded[item.question], fold(item.id)],
    said.map((text) => folded[text]),
    [...rest.map((text) => folded[text]), fold(names.join("|"))],
  ].findIndex((own) => !(missing = missing.filter((word) => !own.some((text) => text.includes(word)))).length);
}

/** Where the words stand in the text, as sorted pairs of offsets. */
function placesOf(text, words) {
  let folded = "";
  const origins = [];
  for (const { 0: piece, index } of text.matchAll(/\s+|.\p{M}*/gsu)) {
    const end = index + piece.length;
    if (!piece.trim() && HAN.test((text[index - 1] ?? "") + (text[end] ?? ""))) continue;
    folded += foldCharacters(piece);
    while (origins.length < folded.length) origins.push([index, end]);
  }
  const places = [];
  for (const word of words) {
    for (let at = folded.indexOf(word); at >= 0; at = folded.indexOf(word, at + word.length)) {
      places.push([origins[at][0], origins[at + word.length - 1][1]]);
    }
  }
  return places.sort(([a], [b]) => a - b);
}

function highlight(root, words) {
  if (!words.length) return;
  const parents = root.querySelectorAll(".question, .prose, .passage > summary > *");
  for (const node of [...parents].flatMap((parent) => [...parent.childNodes]).filter((node) => node instanceof Text)) {
    const parts = [];
    let done = 0;
    for (const [start, end] of placesOf(node.data, words)) {
      if (end <= done) continue;
      parts.push(node.data.slice(done, start), el("mark", {}, node.data.slice(Math.max(start, done), end)));
      done = end;
    }
    if (done) node.replaceWith(...parts, node.data.slice(done));
  }
}
