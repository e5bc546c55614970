// How the playground shows results. A user's text only ever becomes text nodes.

export const PAIR_SEPARATOR = "\n\n";
const MAX_CLASSES_SHOWN = 5;

export const count = (number) => number.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;

export function element(tag, properties, ...content) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...content);
  return node;
}

const note = (...content) => element("p", { className: "note" }, ...content);

// Spans count code points, where JavaScript's strings count UTF-16 units.
export function highlighted(text, spans, wrap = (word) => element("mark", {}, word)) {
  const points = Array.from(text), parts = document.createDocumentFragment();
  let reached = 0;
  spans.forEach(([start, end], number) => {
    start = Math.max(start, reached);
    if (end <= start) return;
    parts.append(points.slice(reached, start).join(""), wrap(points.slice(start, end).join(""), number));
    reached = end;
  });
  parts.append(points.slice(reached).join(""));
  return parts;
}

// A `wrap` for `highlighted`, which colours each token by the rank of its score.
export function heatMap(scores) {
  const sorted = scores.toSorted((a, b) => a - b);
  const ranks = new Map(sorted.map((score, rank) => [score, (rank + 1) / scores.length]));
  return (token, number) => {
    const span = element("span", { title: scores[number].toPrecision(3) }, token);
    span.style.background = `rgb(240 110 40 / ${0.75 * ranks.get(scores[number]) ** 2})`;
    return span;
  };
}

export const textAndPair = (text, pair) => (pair === undefined ? [text ?? ""] : [text ?? "", pair ?? ""]);
export const textRead = (result) => textAndPair(result.read, result.read_pair).join(PAIR_SEPARATOR);
export const readAll = (result, textInputs) => textRead(result).trim() === textInputs.join(PAIR_SEPARATOR).trim();

export function predictionSection(title, subtitle, result, textInputs, info) {
  const section = element("section", {}, element("h2", {}, `${title} `, element("small", {}, subtitle)));
  if (!result.answered_by) {
    section.append(note("No verdict, since there is no text."));
    return section;
  }
  if (info.classifier_predicts_number) {
    section.append(element("p", { className: "answer" }, `Prediction: ${Number(result.label.toPrecision(4))}`));
  } else {
    const chosen = [result.label ?? []].flat().map((label) => nameOf(label, info.classifier_labels));
    chosen.sort((a, b) => result.scores[b] - result.scores[a]);
    section.append(
      element("p", { className: "answer" }, ...answerText(result, chosen, info.classifier_min_score)),
      scoresTable(result.scores, chosen),
    );
  }
  if (info.classifier_threshold) {
    const threshold = Math.max(info.classifier_threshold, info.classifier_min_score ?? 0);
    section.append(note(`A label needs a score of at least ${percent(threshold)}.`));
  }
  section.append(note(result.reason), ...whatItRead(result, textInputs));
  if (!result.out_of_scope) section.append(...evidenceLists(result.evidence, info));
  return section;
}

// With several labels, each has its own clauses. They arrive with the likeliest label first.
function evidenceLists(evidence, info) {
  return [...Map.groupBy(evidence, (clause) => clause.label)].flatMap(([label, clauses]) => [
    label === undefined
      ? note("Evidence, the strongest first:")
      : note("Evidence for ", breakable(nameOf(label, info.classifier_labels)), ", the strongest first:"),
    element("ul", { className: "evidence" }, ...clauses.map(({ text }) => element("li", { dir: "auto" }, text))),
  ]);
}

// A label's name, which may break after a space, an underscore or a slash.
function breakable(name) {
  const words = name.split(/(?<=[_/])|( )/).filter(Boolean);
  return element("span", { className: "name" }, ...words.map((word) => word === " " ? word : element("span", {}, word)));
}

// Returns a label's key in `scores`. A number or a boolean may be spelt differently there than in JSON.
function nameOf(label, names) {
  if (typeof label === "string") return label;
  return names.find((name) => name.toLowerCase() === String(label) || Number(name) === label);
}

function answerText(result, chosen, minScore) {
  if (result.out_of_scope) return ["Out of scope: none of the labels fits."];
  if (result.abstained && result.score >= minScore) return ["No answer: this label needs a higher score than others do."];
  if (result.abstained) return [`No answer: the model abstains under a score of ${percent(minScore)}.`];
  if (!chosen.length) return ["None of the labels applies."];
  const chips = chosen.flatMap((name) => [" ", element("span", { className: "chip", dir: "auto" }, breakable(name))]);
  return [chosen.length > 1 ? "Labels:" : "Label:", ...chips];
}

function scoresTable(scores, chosen) {
  const ranked = Object.entries(scores).sort((a, b) => b[1] - a[1]);
  const shown = ranked.filter(([name], rank) => rank < MAX_CLASSES_SHOWN || chosen.includes(name));
  return element("table", { className: "scores" }, ...shown.map(([name, score]) =>
    element("tr", { className: chosen.includes(name) ? "chosen" : "" },
      element("th", { scope: "row" }, breakable(name)),
      element("td", {}, element("meter", { value: score, ariaLabel: name })),
      element("td", {}, percent(score)))));
}

// The tokens are those that a network read, so a linear model has none.
function whatItRead(result, textInputs) {
  const tokens = `${count(result.tokens_read)} ${result.tokens_read === 1 ? "token" : "tokens"}`;
  if (readAll(result, textInputs)) {
    return [note(result.tokens_read ? `It read all of it: ${tokens}.` : "It read all of it.")];
  }
  return [
    note(result.cut ? `The text is past its limit, so it read only ${tokens}:` : `It read ${tokens}:`),
    element("p", { className: "text read", dir: "auto" }, textRead(result)),
  ];
}
