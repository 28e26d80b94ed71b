"""Whether an incident fits the words of a search."""

from headway.model.causes import row_of
from headway.model.folding import fold
from headway.model.incidents import Problem


def terms_of(text: str) -> list[str]:
    return [term.removeprefix("#") for term in fold(text).replace('"', " ").split()]


def fits(terms: list[str], incident_id: int, target: str, problem: Problem) -> bool:
    """Each word must be its number, or be in something that its row or its page shows."""
    labels = [f"{name}={value}" for name, value in problem.labels.items()]
    cause = [problem.cause, row_of(problem.cause).label, problem.subject or ""]
    summaries = [problem.summary, problem.dated_summary or ""]
    text = fold(" ".join([target, problem.status, *cause, *summaries, *labels]))
    return all(term == str(incident_id) or term in text for term in terms)
