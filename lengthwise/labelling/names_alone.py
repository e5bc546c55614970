"""Matching texts to the classes' names and descriptions, and labelling by those alone."""

import numpy as np

from lengthwise.classification.batch import TextBatch
from lengthwise.classification.evaluation.metrics import softmax
from lengthwise.classification.stages.embeddings.encoder_files import pretrained_encoder
from lengthwise.classification.stages.embeddings.references import unit_vectors
from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints
from lengthwise.core.progress import Progress
from lengthwise.engines.base import GPU_BATCH_ROWS
from lengthwise.labelling.student import School
from lengthwise.linear.constants import FEATURE, FEATURE_BITS
from lengthwise.linear.featuriser import Featuriser
from lengthwise.text.utf8 import Utf8Texts

_ROUNDS = 2
_NAME_WEIGHT = 30  # turns a cosine into a logit
_SHRINKAGE = 0.5  # of the covariance, towards a sphere
_FITTED_WEIGHT = 0.1
_EVENING = 0.5  # how far the classes' shares are moved towards being equal
_ROWS_AT_ONCE = 2000


def embedded(school: School, units: Ints, progress: Progress) -> tuple[Floats, Floats]:
    """Return the unit vectors of these texts, and of the classes' names. Of a pair, the first text counts."""
    plan = school.plan
    progress.step("Loading the embedding model")
    encoder = pretrained_encoder(plan.choices.embedding_model)
    assert plan.embedding_memory is not None
    forward = plan.embedding_memory.around(lambda: encoder.forward(None, school.engine.device))
    progress.step("Comparing the texts with the labels' names", len(units), "texts")
    parts = []
    for start in range(0, len(units), GPU_BATCH_ROWS):
        texts, _ = TextBatch(school.texts.table(units[start : start + GPU_BATCH_ROWS])).texts
        parts.append(encoder.inputs.features(texts, None, forward)[0])
        progress.advance(len(texts))
    names = encoder.inputs.features(school.labels.in_words(), None, forward)[0]
    return unit_vectors(np.concatenate(parts)), unit_vectors(names)


def name_scores(school: School, units: Ints, progress: Progress) -> Floats:
    """Return each unit's similarity to each class: by the student's embeddings, or else by letters."""
    if "embeddings" in school.plan.choices.stage_names:
        vectors, names = embedded(school, units, progress)
        return vectors @ names.T
    from scipy.sparse import csr_array, vstack

    def features(texts: Utf8Texts) -> csr_array:
        bounds, found = Featuriser(phrase_terms=1, letters=True).features(texts, None)
        values = np.repeat(1 / np.sqrt(np.diff(bounds).clip(1)), np.diff(bounds)).astype(np.float32)
        return csr_array((values, found & FEATURE, bounds), (len(texts), 1 << FEATURE_BITS))

    names = features(Utf8Texts.of(school.labels.in_words()))
    shared = np.unique(names.indices)
    batches = (
        school.texts.table(units[start : start + _ROWS_AT_ONCE])
        for start in range(0, len(units), _ROWS_AT_ONCE)
    )
    texts = vstack([features(TextBatch(table).utf8[0])[:, shared] for table in batches], format="csr")
    idf = np.log((1 + len(units)) / (1 + np.bincount(texts.indices, minlength=len(shared))))
    return (texts @ (names[:, shared] * idf**2).T).toarray()


def self_trained(vectors: Floats, names: Floats) -> Floats:
    """Return each text's probabilities, starting from the nearest name.

    Each round fits the classes' means with one shrunken covariance, as linear discriminant analysis does. The
    names' similarity stays as a prior, so that a class can't drift away from its name.
    """
    prior = _NAME_WEIGHT * vectors @ names.T
    probabilities = _evened(prior)
    for _ in range(_ROUNDS):
        # Each class's name counts as one of its rows, so a class without others has a mean too.
        classes = np.append(probabilities.argmax(axis=1), np.arange(len(names)))
        rows = np.vstack([vectors, names])
        means = np.zeros_like(names)
        np.add.at(means, classes, rows)
        means /= np.bincount(classes)[:, None]
        covariance = (residuals := rows - means[classes]).T @ residuals / len(rows)
        sphere = np.eye(len(covariance)) * (np.trace(covariance) / len(covariance) + 1e-9)
        weights = np.linalg.solve((1 - _SHRINKAGE) * covariance + _SHRINKAGE * sphere, means.T)
        fitted = vectors @ weights - (means * weights.T).sum(axis=1) / 2
        probabilities = _evened(prior + _FITTED_WEIGHT * fitted)
    return probabilities


def _evened(logits: Floats) -> Floats:
    """Some names are near every text, and others near none. So even out the classes' shares."""
    wanted = (softmax(logits).mean(axis=0) + 1e-9) ** (1 - _EVENING)
    for _ in range(10):
        logits = logits + np.log(wanted / wanted.sum() / (softmax(logits).mean(axis=0) + 1e-9))
    return softmax(logits)
