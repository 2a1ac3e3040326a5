"""Ranking names against a few typed letters."""

from collections.abc import Sequence
from functools import cache


def match_score(query: str, name: str) -> float | None:
    """Higher is better; None unless the query's letters appear in order. Word starts and runs count most."""
    letters, lowered = query.lower().replace(" ", ""), name.lower()
    remaining = iter(lowered)
    if not all(letter in remaining for letter in letters):
        return None

    def starts_word(index: int) -> bool:
        before = name[index - 1]
        return index == 0 or not before.isalnum() or (name[index].isupper() and not before.isupper())

    @cache
    def best(matched: int, start: int) -> float | None:
        if matched == len(letters):
            return 0.0
        scores = []
        for index in range(start, min(len(name), len(lowered))):
            if lowered[index] == letters[matched] and (rest := best(matched + 1, index + 1)) is not None:
                scores.append(rest + (4.0 if index == start else 3.0 if starts_word(index) else -1.0))
        return max(scores, default=None)

    score = best(0, 0)
    return None if score is None else score - len(name) / 100


def search_score(query: str, name: str, help_text: str, tags: Sequence[str] = ()) -> float | None:
    """A match in the name or at the start of a tag, or failing that, every word of the query somewhere in the help."""
    score, letters = match_score(query, name), query.lower().replace(" ", "")
    if len(letters) > 2 and any(tag.lower().replace(" ", "").startswith(letters) for tag in tags):
        return max(score or 0.0, 3.0 * len(letters))  # Below a name that has the letters in a run.
    if score is None and all(word in help_text.lower() for word in query.lower().split()):
        return -1000.0
    return score
