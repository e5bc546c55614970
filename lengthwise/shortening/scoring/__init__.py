"""Scorers, which give each token a number. To add one, list it in `METHODS`.

- `scorers`: from settings to a scorer
- `attention`, `any_layer`: attention, of any encoder's layer
- `tables`, `fused`, `kernel`, `vectors`, `padded`: the first layer's attention from tables, on a CPU and on a
  GPU
- `guide`, `evidence_guide`, `fitted_rows`: what `guided` and `evidence` learn from labels
- `similarity`, `controls`: sentence embeddings, and the baselines that read no model
- `bundling`: copying a scorer's weights into a trained model's folder
"""
