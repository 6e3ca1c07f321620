"""Running batches of chains, in rounds, until they have mixed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from pybridge.data.table import Table
from pybridge.imputation.diagnostics import unmixed
from pybridge.imputation.engine.chains import Chains, State
from pybridge.imputation.model.specification import Specification
from pybridge.imputation.sampling.sampler import Sampler
from pybridge.numerics.linalg import Array
from pybridge.parallel import Progress, Workers

ROUND = 10  # sweeps between checks of mixing, and between fresh cross-products
MAX_SWEEPS = 50


@dataclass(eq=False)
class Batch:
    """Some of the chains, for one group of rows."""

    sampler: Sampler
    rows: Array
    draws: range
    state: State


def advance(
    samplers: list[Sampler], turn: tuple[int, State, int]
) -> tuple[State, dict[str, Array]]:
    """A group's chains after more sweeps, and each column's sums and sums of squares by sweep."""
    group, state, sweeps = turn
    sampler = samplers[group]
    chains = Chains(sampler.layout, state) if state.cells else sampler.start(state)
    sums = {name: np.empty((2, chains.count, sweeps)) for name in sampler.targets}
    origin = {name: _origin(sampler.specification.table, name) for name in sums}
    for sweep in range(sweeps):
        chains.sweeps_left = sweeps - 1 - sweep
        sampler.sweep(chains)
        for name, record in sums.items():
            values = state.drawn.get(name, state.cells[name]) - origin[name]
            record[..., sweep] = values.sum(axis=1), np.vecdot(values, values)
    return state, sums


def _origin(table: Table, name: str) -> float:
    """Any observed value: sums about it keep their precision under a huge offset."""
    return table[name].values[table[name].missing.argmin()]


def run_chains(
    spec: Specification,
    work: list[Batch],
    m: int,
    iterations: int | None,
    slow: bool,
    workers: Workers,
    progress: Progress,
) -> tuple[dict[str, Array], int]:
    counts = dict.fromkeys((name for batch in work for name in batch.sampler.targets), 0)
    samplers = list(dict.fromkeys(batch.sampler for batch in work))
    run = partial(advance, samplers)
    for sampler in samplers:
        for name in sampler.targets:
            counts[name] += len(sampler.table[name].missing_rows)
    traces = {name: np.empty((2, m, 0)) for name in counts}
    done = 0
    while work and done < (iterations or MAX_SWEEPS):
        sweeps = min(ROUND, (iterations or MAX_SWEEPS) - done)
        sums = {name: np.zeros((2, m, sweeps)) for name in counts}
        task = f"Imputing, sweeps {done + 1}-{done + sweeps}"
        progress(task, 0, len(work))
        turns = [(samplers.index(batch.sampler), batch.state, sweeps) for batch in work]
        for i, (state, parts) in enumerate(workers.map(run, turns)):
            work[i].state = state
            for name, part in parts.items():
                sums[name][:, work[i].draws] += part
            progress(task, i + 1, len(work))
        for name, (mean, square) in ((name, sums[name] / n) for name, n in counts.items()):
            latest = [mean + _origin(spec.table, name), np.sqrt(np.maximum(square - mean**2, 0))]
            traces[name] = np.concatenate([traces[name], latest], axis=2)
        done += sweeps
        if iterations is None and not unmixed(traces, slow):
            break
    return traces, done
