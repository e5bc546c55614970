"""Labelling a raw corpus from few calls to a slow teacher, with a guarantee of agreement.

A *unit* is a distinct text. Its copies are asked about once, and each counts as a row.

- `commands`, `job`, `output`, `report`: the options, the job, its rows, and its summary
- `label_set`, `teachers/`: the classes, and who knows them
- `texts`, `answers`, `answer_store`: the corpus, the teacher's answers so far, and their file
- `student`, `scoring`: the cheap model, and running it on every row
- `pools`, `rounds`, `class_search`: choosing the rows that the student learns from
- `risk`, `planning`, `proof`: each row's chance of disagreeing, how many more to ask about, and the bound
- `names_alone`, `next_rows`: labelling without a teacher, and choosing rows for a person
"""
