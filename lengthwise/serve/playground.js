// The playground's controls, and its requests to the server.

import {
  PAIR_SEPARATOR, count, element, heatMap, highlighted, readAll, textRead, textAndPair,
  predictionSection,
} from "./playground.results.js";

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
const CLAIM_COLUMN = /claim|hypothesis|question|query/i;
const PAUSE_MS = 120;
const INFO_SECONDS = 15, ANSWER_SECONDS = 120;

const $ = (id) => document.getElementById(id);
let info = null, wantsPredictions = false, wantsVerdictInView = false, seed = 0, timer;

// Talking to the server. Every error's message is a sentence for the reader.

async function call(route, signal, body) {
  const key = $("key").value.trim();
  if (/[^ -~]/.test(key)) throw new Error("That API key is wrong: it has letters that no key can have.");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const seconds = body ? ANSWER_SECONDS : INFO_SECONDS, timeout = new AbortController();
  const waiting = setTimeout(() => timeout.abort(), 1000 * seconds);
  const response = await fetch(`v1/${route}`, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
    signal: AbortSignal.any([signal, timeout.signal]),
  }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  clearTimeout(waiting);
  if (response?.ok && answer) return answer;
  if (timeout.signal.aborted) {
    throw new Error(`The server gave no answer in ${seconds} seconds. It may be busy or stuck.`);
  }
  if (!response) {
    throw new Error("The server can't be reached. Check that it is running, and then try again.");
  }
  if (response.status === 401 && answer?.error?.includes("Bearer")) {
    $("key-row").hidden = false;
    throw new Error(key ? "That API key is wrong." : "This server needs its API key. Enter it above.");
  }
  const fallbackMessage = `The server gave no proper answer (status ${response.status}). Try again shortly.`;
  throw new Error(answer?.error ?? fallbackMessage);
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

  // Cancels the current run. If `expecting` a new result, the old one is dimmed; otherwise it is cleared.
  stop(expecting = false) {
    this.running?.abort();
    this.running = expecting ? new AbortController() : null;
    this.error = "";
    if (!expecting) this.clear();
    showStatus();
  }

  // Fetches an answer and shows it. Returns whether it was shown.
  async run(fetching, show) {
    this.stop(true);
    const { signal } = this.running;
    try {
      const answer = await fetching(signal);
      if (!signal.aborted) show(answer);
    } catch (error) {
      if (signal.aborted) return false;
      this.clear();
      this.error = error.message;
    }
    if (signal.aborted) return false;
    this.running = null;
    showStatus();
    return !this.error;
  }
}

const classifying = new Task("Classifying…", $("classes"));
const generating = new Task("Generating…", $("generation"));
const shortening = new Task("Shortening…", $("shortening"), () => {
  for (const id of ["short", "kept", "heat", "counts", "warning"]) $(id).replaceChildren();
});
const connecting = new Task("Connecting…", $("method"), () => {}); // keep the options if it fails

// The text, and its pair if the classifier reads pairs.
function textInputs() {
  const boxes = info?.classifier_reads_pairs ? ["text", "pair"] : ["text"];
  return boxes.map((id) => $(id).value.toWellFormed());
}

const isEmpty = () => !textInputs().join("").trim();

function showStatus() {
  for (const task of Task.all) task.panel.ariaBusy = String(Boolean(task.running));
  $("busy").textContent = Task.all.find((task) => task.running)?.doing ?? "";
  const errors = new Set(Task.all.map((task) => task.error).filter(Boolean));
  $("error").replaceChildren(...[...errors].map((error) => element("p", {}, error)));
  $("retry-row").hidden = !errors.size;
  $("classify").disabled = !info?.classifier_labels || isEmpty();
  $("generate").disabled = !info?.generator_labels || isEmpty();
}

function asInputs([text, pair]) {
  const length = Math.max(...[text, pair ?? ""].map((input) => Array.from(input).length));
  const maxLength = info.limits.text_characters;
  if (length > maxLength) {
    throw new Error(`This text has ${count(length)} characters, and the server takes ${count(maxLength)}.`);
  }
  return { inputs: [text], ...(pair !== undefined && { pairs: [pair] }) };
}

// Shortening

function shortened(signal, scores = false) {
  const settings = { method: $("method").value, keep: $("keep").value / 100, scores };
  return ask("shorten", signal, { ...asInputs(textInputs()), ...settings });
}

// A pair is shown after its text, so its spans move by that much.
function showShortened(result) {
  const source = textInputs().join(PAIR_SEPARATOR), shift = Array.from(textInputs()[0] + PAIR_SEPARATOR).length;
  const both = (spans, pairSpans = []) => spans.concat(pairSpans.map((span) => span.map((at) => at + shift)));
  const scores = result.scores.concat(result.pair_scores ?? []);
  $("warning").textContent = result.warning ?? "";
  $("short").textContent = textAndPair(result.text, result.pair).join(PAIR_SEPARATOR);
  // With dir="auto", a browser would look for the direction again after each of thousands of spans.
  $("kept").dir = $("heat").dir = getComputedStyle($("text")).direction;
  $("kept").replaceChildren(highlighted(source, both(result.spans, result.pair_spans)));
  $("heat").replaceChildren(highlighted(source, both(result.offsets, result.pair_offsets), heatMap(scores)));
  $("counts").textContent = `${count(result.tokens_out)} of ${count(result.tokens_in)} tokens`;
}

// Classifying

async function predictions(signal) {
  const classify = (given, whole_text) =>
    ask("classify", signal, { ...asInputs(given), whole_text, explain: true });
  const source = textInputs();
  const [usual, short] = await Promise.all([classify(source, false), info.methods.length && shortened(signal)]);
  const sections = [predictionSection("Verdict", "as predict gives it", usual, source, info)];
  if (short) {
    const shortInputs = textAndPair(short.text, short.pair), result = await classify(shortInputs, true);
    sections.push(predictionSection("On the short text", "as cut below", result, shortInputs, info));
  }
  // A model may shorten a text in a way of its own.
  const whole = readAll(usual, source) ? usual : await classify(source, true);
  if (textRead(whole) !== textRead(usual)) {
    sections.push(predictionSection("On the whole text", "not shortened", whole, source, info));
  }
  return sections;
}

function showPredictions(sections) {
  $("classes").replaceChildren(...sections);
  if (wantsVerdictInView) $("classes").querySelector(".answer")?.scrollIntoView({ block: "nearest" });
  wantsVerdictInView = false;
}

// Generating

function generated(signal) {
  const [text] = asInputs(textInputs()).inputs;
  return ask("generate", signal, { inputs: [{ text, label: $("label").value || null }], seed: seed++ });
}

function showGenerated(result) {
  $("generation").replaceChildren(element("section", {},
    element("h2", {}, "Generated text"),
    element("p", { id: "generated", className: "text", dir: "auto" }, result.text),
    element("p", { id: "keywords", className: "note" }, `From: ${result.keywords.join(", ")}`)));
}

// The controls

// Replaces a select's options, and keeps the selection if the server still offers it.
function setOptions(select, options) {
  const choice = select.options.length ? select.value : null;
  select.replaceChildren(...options);
  if (options.some((option) => option.value === choice)) select.value = choice;
}

function showInfo(answer) {
  if (JSON.stringify(answer) === JSON.stringify(info)) return;
  info = answer;
  const labels = info.generator_labels ?? [];
  setOptions($("method"), info.methods.map((method) => new Option(method, method)));
  setOptions($("label"), labels.length ? [...labels, ""].map((name) => new Option(name || "no label", name)) : []);
  const unfitted = LEARNING_METHODS.filter((method) => !info.methods.includes(method));
  const commands = unfitted.map((method) => element("code", {}, `train --shorten ${method}`));
  $("unfitted").replaceChildren(...commands.flatMap((command) => [" or ", command]).slice(1));
  $("about-unfitted").hidden = !unfitted.length;
  $("label-row").hidden = !labels.length;
  $("shortening-part").hidden = $("shortening-controls").hidden = !info.methods.length;
  showBoxes();
  $("no-classifier").hidden = Boolean(info.classifier_labels);
  $("no-generator").hidden = Boolean(info.generator_labels);
  $("about-generator").hidden = !info.generator_labels;
  showSettings();
}

// A model for pairs must get each text in the box that it was trained with.
function showBoxes() {
  $("pair-row").hidden = $("text-name").hidden = !info.classifier_reads_pairs;
  const [text, pair] = info.classifier_columns ?? [];
  $("text-name").textContent = text ? `First text: the training column “${text}”` : "First text";
  $("pair-name").textContent = pair ? `Second text: the training column “${pair}”` : "Second text";
  // The example is a passage and a claim about it. Without names, the claim comes second, as in NLI.
  const boxes = [$("text"), $("pair")], example = boxes.map((box) => box.defaultValue);
  if (!boxes.every((box) => example.includes(box.value))) return;
  if (pair && CLAIM_COLUMN.test(text) && !CLAIM_COLUMN.test(pair)) example.reverse();
  boxes.forEach((box, number) => { box.value = example[number]; });
}

function showSettings() {
  const method = $("method").value;
  $("share").textContent = `${$("keep").value}%`;
  $("about-method").textContent = method in METHODS ? `${method} ${METHODS[method]}` : "";
}

// Every update asks what the server offers first, since it may have been started again with other models.
async function update() {
  clearTimeout(timer);
  if (!await connecting.run((signal) => call("info", signal), showInfo)) {
    if (connecting.error) for (const task of [shortening, classifying, generating]) task.stop();
    return;
  }
  if (isEmpty() || !info.methods.length) shortening.stop();
  else shortening.run((signal) => shortened(signal, true), showShortened);
  if (isEmpty() || !wantsPredictions || !info.classifier_labels) classifying.stop();
  else classifying.run(predictions, showPredictions);
}

// Once asked for, the predictions follow the slider.
function settingsChanged() {
  showSettings();
  connecting.stop();
  classifying.stop(wantsPredictions);
  shortening.stop(!isEmpty());
  clearTimeout(timer);
  if (!info || !isEmpty()) timer = setTimeout(update, PAUSE_MS);
}

function textChanged() {
  wantsPredictions = false;
  for (const task of Task.all) task.stop();
  settingsChanged();
}

function tryAgain(event) {
  event.preventDefault();
  if (generating.error) generating.stop();
  update();
}

$("text").oninput = $("pair").oninput = textChanged;
$("keep").oninput = $("method").oninput = settingsChanged;
$("label").oninput = () => generating.stop();
$("key-row").onsubmit = $("retry").onclick = tryAgain;
$("classify").onclick = () => {
  wantsPredictions = true;
  wantsVerdictInView = true;
  classifying.stop(true);
  update();
};
$("generate").onclick = () => {
  generating.run(generated, showGenerated);
  if (connecting.error || shortening.error) update();
};
settingsChanged();
