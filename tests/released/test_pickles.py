"""Pickles of every release open in a fresh process, and today's name only public classes."""

import io
import json
import pickle
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import joblib
import pytest
from released import stored, stored_9db24a5
from released.stored import HERE, copy_samples
from support import topic_rows

import lengthwise
from lengthwise import Classifier, Shortener
from lengthwise.core.old_pickles import OLD_MODULES

RELEASES = sorted({path.parents[1] for path in HERE.glob("**/samples/*.pickle")})
ROWS = topic_rows(60)
TEXTS, LABELS = ([row[name] for row in ROWS] for name in ("text", "label"))


def run_python(code, *arguments):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.split()


def our_names_in(value):
    """List what a pickle of the value looks up in this package."""
    names = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Noting(io.BytesIO(pickle.dumps(value))).load()
    return {name.removeprefix("lengthwise.") for name in names if name.startswith("lengthwise")}


@pytest.mark.parametrize("library", ["pickle", "joblib"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_old_pickles_open_in_a_process_that_has_not_imported_lengthwise(release, library, tmp_path):
    copy_samples(tmp_path, release)
    # A Shortener comes first, since its very first name is that of a module that has moved.
    paths = sorted(Path().glob("*.pickle"), key=lambda path: path.stem != "guided")
    code = (
        f"import sys, {library}\nfor f in sys.argv[1:]: print(type({library}.load(open(f, 'rb'))).__name__)"
    )
    printed = run_python(code, *paths)
    assert printed[0] == "Shortener" and len(printed) == len(paths)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_an_old_pickle_that_is_stored_again_names_only_public_classes(release, tmp_path):
    copy_samples(tmp_path, release)
    for path in Path().glob("*.pickle"):
        value = pickle.loads(path.read_bytes())
        if path.stem == "returned":
            del value["errors"]  # an error keeps its own class, which may be a private kind of UsageError
        assert our_names_in(value) <= set(lengthwise.__all__), path


def test_the_first_releases_shortener_keeps_its_words_and_gains_its_parameters(answers):
    shortener = pickle.loads(Path("guided.pickle").read_bytes())
    assert shortener.transform(stored.TEXTS) == [answers["shortened"]["guided"]["text"]]
    loaded = Shortener.load("guided")
    assert shortener.get_params() | {"model": loaded.model} == loaded.get_params()


def test_an_old_explanation_gains_the_later_fields(tmp_path):
    copy_samples(tmp_path, stored_9db24a5.HOME)
    old = pickle.loads(Path("explanations.pickle").read_bytes())
    today = Classifier.load("linear").explain(stored_9db24a5.TEXTS)
    assert [(each.label, each.spans) for each in old] == [(each.label, each.spans) for each in today]
    assert {(each.abstained, each.tokens_read, each.reason) for each in old} == {(False, 0, None)}


def test_every_old_name_leads_to_a_class():
    for module, names in OLD_MODULES.items():
        assert all(isinstance(getattr(import_module(f"lengthwise.{module}"), name), type) for name in names)
    with pytest.raises(ModuleNotFoundError):
        import_module("lengthwise.methods.markup")


def test_importing_lengthwise_loads_no_library():
    loaded = run_python("import sys, lengthwise; print(*sys.modules)")
    assert not {"numpy", "pydantic", "sklearn", "torch", "ray", "lengthwise.methods"} & set(loaded)


def test_models_and_results_are_pickled_under_their_public_names(tiny_model):
    model = Classifier(linear=True).fit(TEXTS, LABELS)
    shortener = Shortener("evidence", model=tiny_model()).fit(TEXTS, LABELS)
    assert our_names_in(model) == {"Classifier", "Result"}
    assert our_names_in(shortener) == our_names_in(Shortener("guided", model=tiny_model())) == {"Shortener"}
    assert our_names_in(model.explain(TEXTS[:1])) == {"Explanation"}
    assert our_names_in([shortener.shorten(TEXTS), shortener.score(TEXTS)]) == {"Shortened", "TokenScores"}

    audit = lengthwise.audit(ROWS, model=tiny_model())
    again = pickle.loads(pickle.dumps(audit))
    assert our_names_in(audit) == {"Result"}
    assert (again, str(again), again._repr_html_()) == (audit, str(audit), audit._repr_html_())


def test_a_pickled_shortener_holds_its_saved_files_and_opens_without_its_model(tiny_model):
    shutil.copytree(tiny_model(), "encoder")
    shortener = Shortener("evidence", keep=0.4, model="encoder").fit(TEXTS, LABELS)
    shortener.save("saved")
    saved = {path.name: path.read_bytes() for path in Path("saved").iterdir()}
    assert saved.items() <= shortener.__getstate__()["_stored"].items()
    assert json.loads(saved["shortener.json"])["format"] == "lengthwise-shortener"

    joblib.dump(shortener, "shortener.joblib")
    shutil.rmtree("encoder")
    again = joblib.load("shortener.joblib")
    assert again.get_params() == shortener.get_params()
    assert again.shorten(TEXTS) == shortener.shorten(TEXTS)


def test_a_pickled_shortener_keeps_the_scorer_that_its_model_bundled(tiny_model):
    shutil.copytree(tiny_model(), "encoder")
    Shortener(keep=0.4, model="encoder")._spec.save(Path("model"), with_scorer=True)  # as `train` does
    shortener = Shortener.load("model")
    pickled, expected = pickle.dumps(shortener), shortener.transform(TEXTS)
    for folder in ("model", "encoder"):
        shutil.rmtree(folder)
    assert pickle.loads(pickled).transform(TEXTS) == expected
