"""Find the best design for a model and a board."""

from dse.graph import Shape
from dse.search import Goal, Strategy
from dse.search.search import Progress
from dse.study.exploration import Exploration, Question
from dse.study.inputs import Changes, ModelSource, PlatformSource, load_target


def explore(
    model: ModelSource,
    platform: PlatformSource,
    *,
    goal: Goal | None = None,
    engine: str | None = None,
    search: Strategy = "auto",
    seed: int = 0,
    changes: Changes | None = None,
    input_shape: Shape | str | None = None,
    progress: Progress = lambda fraction: None,
) -> Exploration:
    """Search one engine, or every engine that suits. `changes` pins design keys.

    Raises `InfeasibleError`, naming the limit that binds, if no design meets the goal.
    """
    graph, board, pinned = load_target(model, platform, changes, input_shape)
    return Question(graph, board, goal or Goal(), pinned, engine, search, seed).answer(progress)
