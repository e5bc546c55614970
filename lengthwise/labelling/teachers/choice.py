"""The teacher that the options ask for."""

from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.columns import Columns
from lengthwise.core.errors import UsageError
from lengthwise.jobs.run import Run
from lengthwise.labelling.commands import Label
from lengthwise.labelling.label_set import LabelSet
from lengthwise.labelling.teachers.base import FunctionTeacher, Teacher


def chosen_teacher(options: Label, run: Run, labels: LabelSet | None, columns: Columns) -> Teacher | None:
    if isinstance(options.teacher, str) and not options.teacher_url:
        from lengthwise.labelling.teachers.models import ModelTeacher

        run.progress.step("Loading the teacher")
        spec = ClassifierSpec.load(options.teacher, label_map=options.label_map)
        run.cost = max(run.cost, spec.cost)
        return ModelTeacher(spec, labels, len(columns.text_inputs), lambda: run.engine)
    if options.next is not None:
        return None
    if labels is None:
        raise UsageError(
            "Name the classes with --labels a,b,c, or with a YAML or JSON file that describes them."
        )
    if options.label_map:
        raise UsageError("--label-map renames a classifier's labels. Leave it out, and change --labels.")
    if options.teacher_url:
        from lengthwise.labelling.teachers.chat import ChatTeacher  # the client is slow to import
        from lengthwise.labelling.teachers.prompt import Prompt

        prompt = Prompt(labels, options.instructions, options.max_characters, columns.pair is not None)
        return ChatTeacher(options.teacher, options.teacher_url, prompt, options.concurrency, options.timeout)
    if options.teacher is not None and not callable(options.teacher):
        raise UsageError(
            "teacher is a model's name or folder, or a function from a list of texts to their labels."
        )
    return None if options.teacher is None else FunctionTeacher(options.teacher, labels)
