"""Turns the states, archives and inbox messages of earlier releases into today's.

Nothing else knows what the older formats were. To change what a state holds, raise `STATE_FORMAT`
and add a step to `state`. An array that is merely new needs no step, since it starts at zero.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import orjson
import safetensors.numpy

from armful.bandits.comparison.settling import WIDEST_LEVEL
from armful.bandits.events import CALLERS
from armful.bandits.evidence.windows.timeline import TICKS_PER_WINDOW
from armful.bandits.features.pseudonyms import hide_name
from armful.bandits.features.ranges import SETTLED, Range, rounded
from armful.bandits.features.slots import Key, hidden
from armful.bandits.problem import Metric, Problem
from armful.bandits.state import from_json_array, padded, to_json_array
from armful.bandits.types import Array, divide

Arrays = dict[str, Array]


def state(stored: Mapping[str, Array], problem: Problem) -> Arrays:
    """A state or an archive as `Knowledge.restore` takes it. `problem` is its experiment's."""
    arrays = dict(stored)
    if "format" not in arrays:  # formats 1 and 2 did not name themselves
        if "misdated" not in arrays:
            arrays |= {"has_traces": np.zeros(1, bool), "misdated": np.zeros(2)}
        _complete_timelines(arrays)
        _recount_losses(arrays, problem)
        _sample_afresh(arrays)
        _date_sales(arrays)
        _lay_out_holdout(arrays, problem)
        _convert_clusters(arrays, problem)
        _tally_rewards(arrays, problem)
        for metric in problem.metrics:
            _part_metric(arrays, problem, metric)
        for encoder in _having(arrays, "keys", "shifts", lacking="ranges"):
            _add_ranges(arrays, encoder)
        for encoder in _having(arrays, "keys", "shifts", lacking="texts"):
            _hide_texts(arrays, encoder)
    return arrays


def archive(stored: bytes) -> bytes:
    """Prepares an older archive for `state`. Its rows are gone, so no rebuild could complete it."""
    flags = {"sample.has_gaps": np.zeros(1, bool)}
    return safetensors.numpy.save(safetensors.numpy.load(stored) | flags)


def message(stored: bytes) -> bytes:
    """An inbox message as JSON. Format 1 wrote it as named arrays."""
    if stored[7:8] != b"\0":  # named arrays begin with a length in eight bytes, and JSON has no NUL
        return stored
    arrays = safetensors.numpy.load(stored)
    signs = arrays.pop("signs")
    columns = dict(zip(("issued", "observed", "late"), signs.T.tolist(), strict=False))
    for name, array in arrays.items():
        if name == "distribution":
            columns[name] = [row.tobytes().hex() for row in array]
        elif name in ("context", "features", "observation"):
            columns[name] = from_json_array(array)
        else:
            columns[name] = array.tolist()
    return orjson.dumps({"rows": len(signs), **columns})


def _complete_timelines(arrays: Arrays) -> None:
    """Format 1 did not note the first tick after a timeline's last decision."""
    for timeline in _having(arrays, "starts", "now", lacking="unused"):
        arrays[f"{timeline}unused"] = arrays[f"{timeline}now"] + 1


def _recount_losses(arrays: Arrays, problem: Problem) -> None:
    """A cap held for gains alone, so a state that has a cap and any loss must be rebuilt."""
    is_capped = problem.cap is not None or any(each.cap is not None for each in problem.metrics)
    if is_capped and any(arrays[name].any() for name in arrays if name.endswith(".negative")):
        arrays["has_traces"] = np.ones(1, bool)


def _date_sales(arrays: Arrays) -> None:
    """A catalogue kept no periods, which a rebuild adds. Its items had no ending, rate or stock."""
    for name in [name for name in arrays if name.endswith(".items.listings")]:
        arrays[name] = np.pad(arrays[name], ((0, 0), (0, 3)), constant_values=np.nan)
        arrays["has_traces"] = np.ones(1, bool)


def _sample_afresh(arrays: Arrays) -> None:
    """`auto` had no sample of the log. A rebuild draws one, and counting a void calls for a fit.

    The old model serves until then, but its findings go, as they may quote rows long pruned.
    """
    if "fitted.counts" in arrays and "sample.has_gaps" not in arrays:
        arrays["sample.has_gaps"] = np.ones(1, bool)
        arrays["fitted.counts"] = arrays["fitted.counts"] + np.array([0, 0, 1])
    if "fitted.0.header" in arrays:
        blank: dict[str, Any] = {"findings": {"fields": [], "effects": [], "dropped": []}}
        arrays["fitted.0.header"] = to_json_array(
            from_json_array(arrays["fitted.0.header"]) | blank
        )


def _lay_out_holdout(arrays: Arrays, problem: Problem) -> None:
    """Puts the holdout's two timelines on one, with the columns that all overlap sums have.

    They were kept by side, by the power of the weight if there was one, and then as the sums of
    1, y and y², which calls with a value v followed with those of 1, |v|, v², y v and (y v)².
    """
    if (plain := arrays.get("holdout.timeline.sums")) is None:
        return
    weighted = arrays.get("holdout.weighted.sums", np.zeros((1, 1, 2, 2, 3, 1)))
    both = "holdout.weighted", "holdout.timeline"
    starts = [arrays.get(f"{name}.starts", np.zeros(0)) for name in both]
    powers, columns = [0, 0, 1, 1, 1, 0, 1, 1, 1, 1, 1], [0, 1, 0, 1, 2, 6, 3, 4, 5, 6, 7]
    count = len(columns) if max(plain.shape[-2], weighted.shape[-2]) > 3 else 5
    plain, weighted = (padded(old, (*old.shape[:-2], 8, problem.size)) for old in (plain, weighted))
    parts = weighted[:, :, :, powers[:count], columns[:count]], plain[:, :, :, columns[:count]]
    union = np.union1d(*starts).astype(np.int64)
    sums = np.zeros((1, 1 + len(union), 4, count, problem.size))
    for row, part, own in zip((0, 2), parts, starts, strict=True):
        sums[:, [0, *1 + union.searchsorted(own)], row : row + 2] = part
    k, _, kk = sums.sum(axis=(1, 4))[0, :, :3].T
    sums = np.delete(sums, [4] * problem.binary, axis=3)[:, :, : 4 if plain.any() else 2]
    unused = [arrays.get(f"{name}.unused", np.zeros(1, np.int64)) for name in both]
    arrays["holdout.timeline.sums"] = np.ascontiguousarray(sums.swapaxes(2, 3))
    arrays |= {"holdout.timeline.starts": union, "holdout.timeline.unused": np.max(unused, axis=0)}
    arrays["holdout.held"] = arrays.get("holdout.held", 0) + np.array([[k[3], 0]])
    arrays["holdout.served"] = divide(k[:1] ** 2, kk[:1]) + k[2]  # exact unless the share changed
    if problem.metrics:  # they had no lift
        arrays["has_traces"] = np.ones(1, bool)


def _convert_clusters(arrays: Arrays, problem: Problem) -> None:
    """The holdout's clusters were kept on a timeline of their own, so a rebuild is due. An
    archive's are all closed, and become rows."""
    if (sums := arrays.get("clusters.timeline.sums", np.zeros(1))).shape[-1] > 1:
        k, ky, *squares = sums[0].sum(axis=0)[..., 1:].swapaxes(0, 1)  # each (side, cluster)
        side, cluster = np.nonzero(k)
        rows = np.stack([k, 0 * k, 0 * k, *squares, 0 * k, 0 * k, 0 * k, k, ky, 0 * k], axis=-1)
        labels = np.stack(np.broadcast_arrays(0, cluster, 0, side, -np.inf, 1), axis=-1)
        arrays |= {"units.labels": labels, "units.sums": rows[side, cluster]}
        arrays["has_traces"] = np.ones(1, bool)


def _tally_rewards(arrays: Arrays, problem: Problem) -> None:
    """Only the ledger had the reward's plain sums."""
    if "ledger.timeline.sums" not in arrays:
        return
    clock = {f"ledger.timeline.{name}" for name in ("starts", "now", "unused", "window")}
    arrays |= {n.replace("ledger", "outcomes"): arrays[n].copy() for n in clock & arrays.keys()}
    sums = arrays["ledger.timeline.sums"][:, :, :5]
    arrays["outcomes.totals"] = sums.sum(axis=1)
    arrays["outcomes.timeline.sums"] = sums.copy() if problem.comparable else sums.sum(3)[..., None]


def _part_metric(arrays: Arrays, problem: Problem, metric: Metric) -> None:
    """All metrics shared each array. Their buckets were the closed one, and nine of equal width."""
    for at in np.flatnonzero(arrays.get("metric_totals.numbers", np.zeros(0)) == metric.number):
        arrays[f"outcomes:{metric.number}.totals"] = arrays["metric_totals.sums"][:, at].copy()
    old = "metric_comparisons" if "metric_comparisons.now" in arrays else "metric_windows"
    for at in np.flatnonzero(arrays.get(f"{old}.numbers", np.zeros(0)) == metric.number):
        kinds = {"outcomes": arrays[f"{old}.tallies"][:, at]}
        if old == "metric_comparisons":
            sums = arrays[f"{old}.sums"][:, at, :, : None if metric.covariate else 5]
            if metric.covariate:  # six columns for calls' values come before, and three after
                sums = np.insert(sums, [5] * 6 + [sums.shape[2]] * 3, 0, axis=2)
            kinds["against_control"] = np.delete(sums, [4] * metric.binary, axis=2)
            arrays[f"against_control:{metric.number}.control"] = arrays[f"{old}.control"]
        window = arrays[f"{old}.windows"][at : at + 1]
        now, latest = (
            (times // (window / TICKS_PER_WINDOW)).astype(np.int64)
            for times in (arrays[f"{old}.now"], arrays[f"{old}.latest"][:, at].max(axis=1))
        )
        starts = ((now >> WIDEST_LEVEL) + np.arange(-8, 1)) << WIDEST_LEVEL
        clock = {"starts": starts, "now": now, "unused": latest + 1, "window": window}
        for kind, sums in kinds.items():
            timeline = clock | {"sums": sums}
            arrays |= {
                f"{kind}:{metric.number}.timeline.{n}": a.copy() for n, a in timeline.items()
            }


def _add_ranges(arrays: Arrays, encoder: str) -> None:
    """Gives each number one range, so that all that the encoder has seen is encoded as it was."""
    keys, ranges = from_json_array(arrays[f"{encoder}keys"]), []
    firsts, squares = (
        arrays[f"{encoder}shifts"][0].tolist(),
        arrays[f"{encoder}sums"][1, 0].tolist(),
    )
    for (kind, name, _), first, square in zip(keys, firsts, squares, strict=True):
        if kind == "number":
            # No value can have been further from the first than the root of all the squares.
            reach = 1.01 * abs(square) ** 0.5
            ranges.append((name, [Range(first - reach, first + reach, SETTLED * (reach > 0))]))
    categories = {str(name) for kind, name, _ in keys if kind == "category"}
    arrays |= {
        f"{encoder}ranges": to_json_array(ranges),
        f"{encoder}verbatim": to_json_array(sorted(categories)),
    }


def _hide_texts(arrays: Arrays, encoder: str) -> None:
    """Puts pseudonyms in place of all plain text, since nothing tells who shared what."""
    ranges, range_names = [], {}
    for text, listed in from_json_array(arrays[f"{encoder}ranges"]):
        name, own = hidden(("", text, ""))[1], [Range(**each) for each in listed]
        for number, each in enumerate(own):
            old, each.low, each.high = each.name, rounded(each.low), rounded(each.high)
            # Zeros in front keep apart two ranges that began at nearly the same value.
            each.name = range_names[name, old] = old and f"{rounded(float(old)):0{32 + number}}"
        ranges.append((name, own))
    keys: list[Key] = [
        (kind, name, part if kind == "category" else range_names.get((name, part), part))
        for kind, name, part in map(hidden, from_json_array(arrays[f"{encoder}keys"]))
    ]
    verbatim = sorted(map(hide_name, from_json_array(arrays[f"{encoder}verbatim"])))
    documents = {"keys": keys, "ranges": ranges, "verbatim": verbatim, "texts": {}}
    arrays |= {encoder + name: to_json_array(document) for name, document in documents.items()}
    arrays[f"{encoder}callers"] = np.zeros((CALLERS, len(keys)), np.float32)


def _having(arrays: Arrays, first: str, second: str, lacking: str) -> Iterator[str]:
    """The prefix of each stored object that has two arrays by these names, and not a third."""
    for prefix in [name.removesuffix(first) for name in arrays if name.endswith(f".{first}")]:
        if prefix + second in arrays and prefix + lacking not in arrays:
            yield prefix
