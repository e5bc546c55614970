// A user's text only ever becomes text nodes.

const METHODS = {
  attention: "keeps the words that the model's first layer attends to most. It needs no labels.",
  guided: "keeps the words that draw attention and also told the classes apart in the training rows.",
  evidence: "keeps the whole clauses in which a linear model finds most evidence for a class.",
  similarity: "keeps whole sentences, and first drops those that repeat another.",
  head: "keeps the beginning. It is a control, to compare the others with.",
  "head-tail": "keeps the beginning and the end. It is a control, to compare the others with.",
  random: "keeps words by chance. It is a control, to compare the others with.",
};
const LEARNING_METHODS = ["guided", "evidence"];
const PAUSE_MS = 120;
const MOST_CLASSES = 5;

const $ = (id) => document.getElementById(id);
let info = null, seed = 0, timer;

function element(tag, properties, ...content) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...content);
  return made;
}

// Spans count code points, where JavaScript's strings count UTF-16 units.
function painted(text, spans, wrap = (word) => element("mark", {}, word)) {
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

// Talking to the server. Every error's message is a sentence for the reader.

async function call(route, signal, body) {
  const key = $("key").value.trim();
  if (/[^ -~]/.test(key)) throw new Error("That API key is wrong: it has letters that no key can have.");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal };
  const response = await fetch(`v1/${route}`, request).catch(() => {
    throw new Error("The server can't be reached. Check that it is running, and then try again.");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (response.status === 401 && answer?.error?.includes("Bearer")) {
    $("key-row").hidden = false;
    throw new Error(key ? "That API key is wrong." : "This server needs its API key. Enter it above.");
  }
  throw new Error(answer?.error ?? `The server gave no proper answer (status ${response.status}). Try again shortly.`);
}

const ask = async (route, signal, body) => (await call(route, signal, body)).results[0];

// A task owns a part of the page and its own error. Only its latest run may write either.

class Task {
  static all = [];
  running = null;
  error = "";

  constructor(doing, panel, clear) {
    Object.assign(this, { doing, panel, clear: clear ?? (() => panel.replaceChildren()) });
    Task.all.push(this);
  }

  // Drops the run under way. What is shown stays, dimmed, only if `expecting` something to replace it.
  stop(expecting = false) {
    this.running?.abort();
    this.running = expecting ? new AbortController() : null;
    this.error = "";
    if (!expecting) this.clear();
    showStatus();
  }

  async run(fetching, show) {
    this.stop(true);
    const { signal } = this.running;
    try {
      const answer = await fetching(signal);
      if (!signal.aborted) show(answer);
    } catch (error) {
      if (signal.aborted) return;
      this.clear();
      this.error = error.message;
    }
    if (!signal.aborted) this.running = null;
    showStatus();
  }
}

const connecting = new Task("Connecting…", $("method"));
const classifying = new Task("Classifying…", $("classes"));
const generating = new Task("Generating…", $("generation"));
const shortening = new Task("Shortening…", $("shortening"), () => {
  for (const id of ["short", "kept", "heat", "counts", "warning"]) $(id).replaceChildren();
});

const text = () => $("text").value.toWellFormed();
const isEmpty = () => !text().trim();

function showStatus() {
  for (const task of Task.all) task.panel.ariaBusy = String(Boolean(task.running));
  $("busy").textContent = Task.all.find((task) => task.running)?.doing ?? "";
  const errors = new Set(Task.all.map((task) => task.error).filter(Boolean));
  $("error").replaceChildren(...[...errors].map((error) => element("p", {}, error)));
  $("classify").disabled = !info?.classifier_labels || isEmpty();
  $("generate").disabled = !info?.generator_labels || isEmpty();
}

function checkedText() {
  const length = Array.from(text()).length, most = info.limits.text_characters;
  if (length <= most) return text();
  throw new Error(`This text has ${length.toLocaleString("en")} characters, and the server takes ${most.toLocaleString("en")}.`);
}

// Shortening

function shortened(signal, scores = false) {
  const body = { inputs: [checkedText()], method: $("method").value, keep: $("keep").value / 100, scores };
  return ask("shorten", signal, body);
}

function showShortened(result) {
  const sorted = result.scores.toSorted((a, b) => a - b);
  const ranks = new Map(sorted.map((score, rank) => [score, (rank + 1) / sorted.length]));
  const heated = (token, number) => {
    const score = result.scores[number], span = element("span", { title: score.toPrecision(3) }, token);
    span.style.background = `rgb(240 110 40 / ${0.75 * ranks.get(score) ** 2})`;
    return span;
  };
  $("warning").textContent = result.warning ?? "";
  $("short").textContent = result.text;
  $("kept").replaceChildren(painted(text(), result.spans));
  $("heat").replaceChildren(painted(text(), result.offsets, heated));
  $("counts").textContent = `${result.tokens_out.toLocaleString("en")} of ${result.tokens_in.toLocaleString("en")} tokens`;
}

// Classifying

async function verdicts(signal) {
  const judge = (source, whole_text) => ask("classify", signal, { inputs: [source], whole_text, explain: true });
  const source = checkedText();
  const [usual, short] = await Promise.all([judge(source, false), shortened(signal)]);
  // A model may shorten a text in a way of its own. Then its usual verdict is a third.
  const whole = usual.read === source ? usual : await judge(source, true);
  return [
    verdict("Verdict on the whole text", whole, source),
    verdict("Verdict on the short text", await judge(short.text, true), short.text),
    ...(usual.read === whole.read ? [] : [verdict("Usual verdict: the model shortens", usual, source)]),
  ];
}

function verdict(title, result, source) {
  const section = element("section", {}, element("h2", {}, title));
  const note = (...content) => element("p", { className: "note" }, ...content);
  if (result.label === null) {
    section.append(note("No verdict, since there is no text."));
    return section;
  }
  for (const [label, score] of Object.entries(result.scores).sort((a, b) => b[1] - a[1]).slice(0, MOST_CLASSES)) {
    const meter = element("meter", { value: score, ariaLabel: label });
    section.append(element("p", { className: "score" }, meter, `${label} ${(100 * score).toFixed(1)}%`));
  }
  const who = `The ${result.answered_by === "linear" ? "linear model" : "transformer"} answered.`;
  if (result.read === source) section.append(note(`${who} It read all of it.`));
  else {
    section.append(note(`${who} ${result.cut ? "The text is past its limit, so it read only:" : "It read:"}`));
    section.append(element("p", { className: "text read", dir: "auto" }, result.read));
  }
  if (result.evidence.length) {
    const clauses = result.evidence.map((clause) => element("li", { dir: "auto" }, clause.text));
    section.append(note("Evidence, the strongest first:"), element("ul", { className: "evidence" }, ...clauses));
  }
  return section;
}

function classify() {
  classifying.run(verdicts, (sections) => $("classes").replaceChildren(...sections));
}

// Generating

function generate() {
  const body = () => ({ inputs: [{ text: checkedText(), label: $("label").value || null }], seed: seed++ });
  generating.run((signal) => ask("generate", signal, body()), (result) => {
    $("generation").replaceChildren(element("section", {},
      element("h2", {}, "Generated text"),
      element("p", { id: "generated", className: "text", dir: "auto" }, result.text),
      element("p", { id: "keywords", className: "note" }, `From: ${result.keywords.join(", ")}`)));
  });
}

// The controls

function settingsChanged() {
  const method = $("method").value;
  $("share").textContent = `${$("keep").value}%`;
  $("about-method").textContent = method in METHODS ? `${method} ${METHODS[method]}` : "";
  clearTimeout(timer);
  if (!info) {
    timer = setTimeout(connect, PAUSE_MS);
    return;
  }
  // Once asked for, the verdicts follow the slider.
  const classified = Boolean(classifying.running || $("classes").firstChild);
  classifying.stop(classified);
  shortening.stop(!isEmpty());
  if (isEmpty()) return;
  timer = setTimeout(() => {
    shortening.run((signal) => shortened(signal, true), showShortened);
    if (classified) classify();
  }, PAUSE_MS);
}

function textChanged() {
  for (const task of [shortening, classifying, generating]) task.stop();
  settingsChanged();
}

function connect() {
  info = null;
  clearTimeout(timer);
  for (const task of Task.all) task.stop();
  connecting.run((signal) => call("info", signal), (answer) => {
    info = answer;
    const labels = info.generator_labels ?? [];
    $("method").replaceChildren(...info.methods.map((method) => new Option(method, method)));
    $("label").replaceChildren(...labels.map((label) => new Option(label, label)), new Option("no label", ""));
    $("label-row").hidden = !labels.length;
    const unfitted = LEARNING_METHODS.filter((method) => !info.methods.includes(method));
    $("unfitted").textContent = unfitted.join(" and ");
    $("about-unfitted").hidden = !unfitted.length;
    $("no-classifier").hidden = Boolean(info.classifier_labels);
    $("no-generator").hidden = Boolean(info.generator_labels);
    settingsChanged();
  });
}

$("text").oninput = textChanged;
$("keep").oninput = $("method").oninput = settingsChanged;
$("label").oninput = () => generating.stop();
$("key").onchange = connect;
$("classify").onclick = classify;
$("generate").onclick = generate;
settingsChanged();
