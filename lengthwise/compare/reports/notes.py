"""Remarks that the reports of all comparisons share."""

from typing import Any


def trial_note(results: dict[str, Any]) -> str:
    """Return a sentence that states the model, the row counts and the number of seeds."""
    rows = results["rows"]
    settings = results["settings"]
    seeds = len(results["seeds"])
    model = (
        f"{settings['model']}, epochs: {settings['epochs']}" if "epochs" in settings else "The linear model"
    )
    return (
        f"{model}, {rows['training']:,} training, "
        f"{rows['validation']:,} validation and {rows['test']:,} test rows; "
        f"{'one seed' if seeds == 1 else f'mean of {seeds} seeds'}."
    )


def unlearnt_warnings(results: dict[str, Any]) -> list[str]:
    """Return lines that give the majority-class baseline, and name the variants that failed to learn."""
    entries = results["variants"]
    majority = (
        f"Always answering the commonest class gets {entries[0]['majority_accuracy']:.1%} on test rows."
    )
    poor = [entry["name"] for entry in entries if not entry["has_learnt"]]
    fault = "clearly beat that answer on the validation rows, or never predict some class"
    if not poor:
        return [majority]
    if len(poor) < len(entries):
        return [majority, f"These fail to {fault}, so they are not considered: {', '.join(poor)}."]
    return [
        "No recommendation: no variant has learnt.",
        majority,
        f"All of the variants fail to {fault}. Try more rows, more --epochs or another --model.",
    ]
