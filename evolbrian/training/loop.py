"""The optimisation loop that every kind of training shares."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from evolbrian.engine.checkpoint import digest
from evolbrian.engine.progress import progress_bar
from evolbrian.errors import SimulationError
from evolbrian.training.checkpoint import Checkpoint
from evolbrian.training.schedule import Batches, Schedule

# Each call of compiled code maps its scratch memory anew, which can cost a third of an update.
UPDATES_A_CALL = 10


@dataclass(frozen=True)
class Problem:
    """What to minimise.

    Args:
        parameters: The starting values, as a tree of arrays. Those with two or more axes decay.
        items: How many items there are.
        batch: `batch(items)` gives the arrays of those items.
        objective: `objective(parameters, batch, key, is_training)` gives each item's loss and
            whether it was classified correctly. It is compiled by JAX.
        identity: By name, all else that the result depends on, the data included. A checkpoint
            resumes only if these are the same.
        is_looped: Whether several updates are compiled as one loop, which saves the cost of calls.
        direction: Makes what turns gradients into steps.
    """

    parameters: Any
    items: int
    batch: Callable[[np.ndarray], Any]
    objective: Callable[[Any, Any, jax.Array, bool], tuple[jax.Array, jax.Array]]
    identity: dict[str, Any]
    is_looped: bool = True
    direction: Callable[[], optax.GradientTransformation] = optax.scale_by_adam


class Fit(NamedTuple):
    parameters: Any
    record: dict[str, Any]  # the schedule and the history, for a network's metadata


class State(NamedTuple):
    parameters: Any
    optimiser: Any
    loss: jax.Array  # summed since the last check; not finite once a loss or a gradient was not


def updater(problem: Problem, schedule: Schedule, updates: int) -> tuple[State, Callable]:
    """The first state, and `advance(state, batches, first)`, which consumes a state to make the
    updates from number `first` on, one for each of up to `UPDATES_A_CALL` batches."""
    optimiser = optax.chain(
        optax.clip_by_global_norm(schedule.clip),
        problem.direction(),
        optax.add_decayed_weights(
            schedule.weight_decay, lambda tree: jax.tree.map(lambda leaf: leaf.ndim > 1, tree)
        ),
        optax.scale_by_learning_rate(optax.cosine_decay_schedule(schedule.learning_rate, updates)),
    )

    def update(state: State, batch: Any, number: Any) -> State:
        key = jax.random.fold_in(_key(schedule), number)
        loss, gradient = jax.value_and_grad(
            lambda parameters: problem.objective(parameters, batch, key, True)[0].mean()
        )(state.parameters)
        changes, moments = optimiser.update(gradient, state.optimiser, state.parameters)
        loss = jnp.where(jnp.isfinite(optax.tree.norm(gradient)), loss, jnp.nan)
        return State(optax.apply_updates(state.parameters, changes), moments, state.loss + loss)

    @partial(jax.jit, donate_argnums=0)
    def run(state: State, stacked: Any, first: Any, count: Any) -> State:
        def take(k: Any, state: State) -> State:
            return update(state, jax.tree.map(lambda array: array[k], stacked), first + k)

        return jax.lax.fori_loop(0, count, take, state)

    single = jax.jit(update, donate_argnums=0)

    def advance(state: State, batches: list[Any], first: int) -> State:
        if not problem.is_looped:
            for number, batch in enumerate(batches, first):
                state = single(state, batch, number)
            return state
        padded = batches + batches[:1] * (UPDATES_A_CALL - len(batches))
        return run(
            state, jax.tree.map(lambda *parts: np.stack(parts), *padded), first, len(batches)
        )

    parameters = jax.tree.map(jnp.array, problem.parameters)
    return State(parameters, jax.jit(optimiser.init)(parameters), jnp.zeros(())), advance


def fit(problem: Problem, schedule: Schedule, checkpoint: Checkpoint, progress: bool = True) -> Fit:
    """Train, or resume. The caller hands the finished network to `checkpoint.deliver`."""
    training, validation = schedule.split(problem.items)
    batches = Batches(schedule, training)
    state, advance = updater(problem, schedule, batches.total)
    validate = _validator(problem, schedule, validation, batches.size)
    identity = problem.identity | {"starting weights": jax.tree.leaves(problem.parameters)}
    settings = asdict(schedule)
    if checkpoint.out:
        settings |= {name: digest(value) for name, value in identity.items()}

    best, done = problem.parameters, 0
    history: list[dict[str, float]] = []
    if earlier := checkpoint.restore(settings, (state, best)):
        (state, best), reached = earlier
        done, history = reached["updates"], reached["history"]

    def next_check(done: int) -> int:
        return min(batches.total, (done // batches.per_check + 1) * batches.per_check)

    def batches_from(first: int) -> list[Any]:
        stop = min(next_check(first), first + UPDATES_A_CALL)
        return [problem.batch(batches[number]) for number in range(first, stop)]

    with checkpoint.held(), progress_bar("Training", batches.total, progress, done) as bar:
        coming = batches_from(done)
        while coming and not _has_stalled(history, schedule):
            state, stop = advance(state, coming, done), done + len(coming)
            check, coming = next_check(done), batches_from(stop)  # while the device computes
            if not np.isfinite(loss := float(state.loss)):
                raise _diverged(stop, checkpoint)
            bar.update(stop - done)
            if (done := stop) == check:
                since = (done - 1) % batches.per_check + 1
                scores = {"loss": loss / since, **validate(state.parameters)}
                if not np.isfinite(list(scores.values())).all():
                    raise _diverged(done, checkpoint)
                history.append({"epoch": done / batches.per_epoch, **scores})
                state = state._replace(loss=jnp.zeros(()))
                if _best_check(history) == len(history) - 1:
                    best = jax.tree.map(np.array, state.parameters)
                bar.set_postfix_str(_shown(history[-1]), refresh=False)
            if checkpoint.is_due and done < batches.total:
                checkpoint.keep(settings, (state, best), {"updates": done, "history": history})
    record = asdict(schedule) | {
        "kept_epoch": history[_best_check(history)]["epoch"],
        "history": {name: [row[name] for row in history] for name in history[0]},
    }
    return Fit(best, record)


def _key(schedule: Schedule) -> jax.Array:
    return jax.random.key(np.random.SeedSequence(schedule.seed).generate_state(1)[0])


def _validator(
    problem: Problem, schedule: Schedule, items: np.ndarray, size: int
) -> Callable[[Any], dict[str, float]]:
    """Every check sees the same noise, so that checks differ only by their weights."""

    @jax.jit
    def score(parameters: Any, batch: Any, start: Any) -> jax.Array:
        key = jax.random.fold_in(_key(schedule), ~start)
        return jnp.stack(problem.objective(parameters, batch, key, False))

    def validate(parameters: Any) -> dict[str, float]:
        if not len(items):
            return {}
        # The last batch is filled up, because another size would be compiled again.
        parts = [
            score(parameters, problem.batch(np.resize(items[start:][:size], size)), start)
            for start in range(0, len(items), size)
        ]
        loss, accuracy = np.hstack(parts)[:, : len(items)].mean(axis=1, dtype=float)
        return {"validation_loss": float(loss), "validation_accuracy": float(100 * accuracy)}

    return validate


def _best_check(history: list[dict[str, float]]) -> int:
    """By validation accuracy, then by its loss; the last one if there is no validation."""
    if "validation_loss" not in history[-1]:
        return len(history) - 1
    ranks = [(-row["validation_accuracy"], row["validation_loss"]) for row in history]
    return ranks.index(min(ranks))


def _has_stalled(history: list[dict[str, float]], schedule: Schedule) -> bool:
    if not history or schedule.patience is None:
        return False
    return len(history) - 1 - _best_check(history) >= schedule.patience


def _shown(row: dict[str, float]) -> str:
    accuracy = row.get("validation_accuracy")
    return f"loss {row['loss']:.3g}" + ("" if accuracy is None else f", validation {accuracy:.2f}%")


def _diverged(updates: int, checkpoint: Checkpoint) -> SimulationError:
    is_kept = checkpoint.out and checkpoint.path.exists()
    return SimulationError(
        f"The loss or its gradient stopped being finite by update {updates:,}. Lower the learning "
        "rate, or give the model bounds or a smaller dt."
        + (f" The last good state is in {checkpoint.path}." if is_kept else "")
    )
