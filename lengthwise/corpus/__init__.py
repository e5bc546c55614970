"""Reading users' files, and writing results.

- `reader`: the one reader, which cuts an input into numbered chunks
- `input_files`, `formats`, `table_file`: finding an input's files, their format, and what a format provides
- `text_files`, `compression`, `parallel_scan`: a text file's lines, and scanning a large file on many workers
- `delimited`, `clean_csv`, `headers`, `formulas`: CSV and TSV
- `json_files`, `plain_text`, `spreadsheet`, `typed_tables`: JSON, plain text, Excel and Parquet
- `hub`, `memory`: Hugging Face datasets, and tables in memory
- `tools/`: the exports of labelling tools
- `column_names`, `column_content`, `training_columns`: which columns hold the text and the label
- `label_columns`, `label_cells`, `label_questions`, `value_counts`, `number_column`: reading the labels
- `edits`, `derived_columns`, `arrow_types`: joined and derived columns, and their types
- `sampling`, `row_sample`: rows from all over an input
- `writer`, `parts`, `file_writing`: the one writer, the finished chunks of an output, and each file's format
- `workspace`: the hidden folder in which a result is built
"""
