"""Pretrained networks: loading, running, fine-tuning and exporting them.

- `model_files`, `model_folder`: opening a model on the Hub or in a folder, and the folders that we write
- `tokenizer`, `tokenizer_files`, `word_pieces_cache`: a model's tokenizer
- `language_mismatch`: whether a model knows the language of some texts
- `inputs`, `row_encoder`: from token ids to a network's inputs
- `inference`, `batching`, `devices`, `remembering`: running a network in batches
- `sequence_classifier`, `last_layer`: a transformers classifier
- `settings`, `training/`: how a network is fine-tuned, and the loop that does it
- `onnx_tracing`, `onnx_int8`, `onnx_export`: tracing a graph, converting it to int8, and writing it
- `onnx_inference`, `onnx_switching`: running a graph, and changing to one when a network has enough work
"""
