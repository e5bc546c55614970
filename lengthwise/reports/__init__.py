"""The parts from which every feature's reports are made.

- `result`: what a job returns
- `terminal`, `notebook`: progress and messages
- `page`, `plots`, `formatting`: an HTML page, its plots and its numbers
- `model_card`: the README in a trained model's folder
"""
