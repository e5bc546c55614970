"""The ways to remove length bias. To add one, write a `Remedy` and list it in `REMEDIES`.

- `remedy`, `plan`: the base class, and a remedy as data
- `whole_rows`: `overlap` and `reweight`, which change no text
- `cutting`, `ends`, `windows`, `evidence`: the remedies that cut texts
- `masks`, `filling`: `mlm`, which fills masks
- `trials`, `probes`: cross-validating the remedies, on rows without length bias
"""
