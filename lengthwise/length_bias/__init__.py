"""Finding out whether length gives the label away, and removing that bias.

- `settings`, `commands`: the options, and the commands that take them
- `jobs/`, `steps/`, `reports`: one file for each command, their work on tables, and what they print
- `lengths/`: statistics of the classes' lengths
- `remedies/`: the ways to remove a bias
- `advice`: which remedy does best on a sample of the rows
- `length_split`: the length thresholds that divide test rows into the gap and reverse partitions
"""
