"""The `search` command's work: the trials, the finalists on fresh seeds, best.yaml and the report."""

import contextlib
import itertools
import math
import os
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence

from trpo_kfac.config import (
    CONFIG_VERSION,
    KEYS,
    MACHINE_KEYS,
    anchored,
    applies_to,
    family_of,
    fingerprint,
    flat_values,
    load_config,
    yaml_text,
)
from trpo_kfac.envs.factory import require_known
from trpo_kfac.envs.idle_keys import idle_keys
from trpo_kfac.envs.resolver import probed_spaces, resolve
from trpo_kfac.experiments.reports.report import PAGE, SCORES
from trpo_kfac.experiments.search import plan as plans
from trpo_kfac.experiments.search import search_page
from trpo_kfac.experiments.search.plan import Plan
from trpo_kfac.experiments.search.search_page import COMPLETE, CUT, Finalist, Tried
from trpo_kfac.experiments.sweeps.grid import MAX_TRIALS
from trpo_kfac.experiments.sweeps.machines import open_machines
from trpo_kfac.experiments.sweeps.scheduler import Scheduler
from trpo_kfac.experiments.sweeps.sweep import sweep
from trpo_kfac.messages import InputError, LimitNotMet, RunError, say
from trpo_kfac.storage import folder
from trpo_kfac.storage.atomic import write_text
from trpo_kfac.storage.logs.table_readers import last_row
from trpo_kfac.storage.trial_records import Trial, final_score, reached_its_end
from trpo_kfac.system.ray.cluster import LOCAL

BEST, TRIALS, FINALISTS = "best.yaml", "trials", "finalists"
MOST_CORNERS = 256  # of the ranges, that are tried for a key with no effect


class Effort(NamedTuple):
    trials: int
    finalists: int
    seeds: int  # of each finalist
    prunes: bool


def search(plan: Plan, effort: Effort, out: Path, jobs: Optional[int], ray: Optional[str]) -> Iterator[str]:
    """Yields the finalists' table, and where the results are."""
    _check(plan, effort, out, ray)
    try:
        with folder.locked(out):
            plans.store_in(out, plan)
            tried = _run_trials(plan, effort, out, jobs, ray)
            finalists = _run_finalists(plan, _best_few(tried, effort.finalists), effort.seeds, out, jobs, ray)
            search_page.write(
                out, tried, finalists, {name: each.kind for name, each in plan.ranges.items()}, plan.score
            )
            if not finalists or math.isnan(finalists[0].mean):
                what = (
                    "Each finalist failed on a fresh seed" if finalists else f"Every trial failed: {tried[-1].failure}"
                )
                raise RunError(f"There is no {BEST}. {what}\n{out / PAGE} lists the failures.")
            _write_best(out, plan, finalists[0])
    except OSError as error:
        raise RunError(f"The search can't continue: {error}. Put that right, and run the same command.") from error
    yield f"{search_page.finalists_table(finalists).as_text()}\n{out / PAGE}\n{out / BEST}"
    if finalists[0].excess:
        raise LimitNotMet(f"constraint.limit is not met by any finalist on all of its seeds. {BEST} is the closest.")


def _check(plan: Plan, effort: Effort, out: Path, ray: Optional[str]) -> None:
    if max(effort.trials, effort.finalists * effort.seeds) > MAX_TRIALS:
        raise InputError(f"A search may have {MAX_TRIALS:,} trials, and as many runs of its finalists. Ask for fewer.")
    if os.path.lexists(out) and not (out / plans.FILE).exists() and not (out / TRIALS).is_dir():
        names = os.listdir(out) if out.is_dir() else [out.name]
        if any(map(folder.is_content, names)):
            raise InputError(f"{out} is not an empty folder, and holds no search. Choose a new or empty --out.")
    if ray in (None, LOCAL):
        require_known(anchored(load_config(plan.settings({}))).env)
    _refuse_idle_keys(plan)


def _run_trials(plan: Plan, effort: Effort, out: Path, jobs: Optional[int], ray: Optional[str]) -> List[Tried]:
    from trpo_kfac.experiments.search.study import open_study  # Optuna takes a second to load

    (out / TRIALS).mkdir(exist_ok=True)
    with open_study(out, out / TRIALS, plan, effort.prunes) as study:
        waiting = study.remaining(effort.trials)
        say(f"{len(waiting)} trials to do in {out}.")
        if waiting:
            with open_machines(ray, jobs, plan.fixed.get("threads") or 1) as machines:
                Scheduler(out / TRIALS, waiting, machines, jobs, study).run()
        return study.tried()


def _refuse_idle_keys(plan: Plan) -> None:
    """A key can be idle under one value of another and work under the next, so their choices and ends are tried."""
    waiting = set(plan.ranges)
    needs: Dict[str, str] = {}
    corners = itertools.product(*(each.values[::-1] for each in plan.ranges.values()))
    for values in itertools.islice(corners, MOST_CORNERS):
        chosen = dict(zip(plan.ranges, values))
        algo = family_of(plan.algorithm(chosen))
        with contextlib.suppress(InputError):  # values that don't go together fail as a trial
            settings = plan.settings({name: value for name, value in chosen.items() if applies_to(name, algo)})
            own = [name for name in waiting if applies_to(name, algo)]
            spaces = probed_spaces(settings) if any(KEYS[name].rule.needs for name in own if name in KEYS) else None
            idle = idle_keys(resolve(settings, spaces), own, spaces)
            waiting, needs = waiting - (set(own) - set(idle)), {**needs, **idle}
        if not waiting:
            return
    for name in sorted(waiting & set(needs)) if next(corners, None) is None else ():
        raise InputError(f"{name} has no effect on any trial, so a winner would be chance. It needs {needs[name]}.")


def _best_few(tried: Sequence[Tried], count: int) -> List[Tried]:
    """Trials with equal settings count once."""
    complete = sorted(
        (each for each in tried if each.state in (COMPLETE, CUT)), key=lambda each: (each.excess, -each.score)
    )
    distinct = {fingerprint(each.chosen): each for each in reversed(complete)}
    return sorted(distinct.values(), key=lambda each: (each.excess, -each.score, each.number))[:count]


def _run_finalists(
    plan: Plan, best: Sequence[Tried], seeds: int, out: Path, jobs: Optional[int], ray: Optional[str]
) -> List[Finalist]:
    """Best first. The trials' own scores don't count here: the highest of many is partly luck."""
    fresh = [plan.fixed.get("seed", 0) + offset for offset in range(1, seeds + 1)]
    runs = [
        Trial(f"trial_{each.number}/seed_{seed}", {**plan.settings(each.chosen), "seed": seed}, list(plan.ranges))
        for each in best
        for seed in fresh
    ]
    if not runs:
        return []
    say(f"The best {len(best)} trials are trained again on the seeds {', '.join(map(str, fresh))}.")
    outcome = sweep(runs, out / FINALISTS, jobs, ray)
    rows = [{} if run.name in outcome.failures else last_row(out / FINALISTS / run.name) for run in outcome.trials]
    finalists = []
    for index, each in enumerate(best):
        own = list(zip(outcome.trials, rows))[index * seeds :][:seeds]
        cuts = [int(row["timesteps"]) for run, row in own if row and not reached_its_end(run.config, row)]
        cut_at = min(cuts + [each.steps] * (each.state == CUT), default=None)
        column = SCORES[plan.score]
        ends = [
            final_score(run.config, out / FINALISTS / run.name, column) if row else (math.nan, 0) for run, row in own
        ]
        finalists.append(
            Finalist(each, [score for score, _ in ends], cut_at, sum(excess for _, excess in ends) / seeds)
        )
    return sorted(finalists, key=lambda each: (math.inf, 0) if math.isnan(each.mean) else (each.excess, -each.mean))


def _write_best(out: Path, plan: Plan, best: Finalist) -> None:
    winner = plan.settings(best.tried.chosen)
    config = load_config(winner)
    settings = {name: value for name, value in winner.items() if name not in ("seed", *MACHINE_KEYS)}
    typed, from_anywhere = flat_values(config), flat_values(anchored(config))
    settings.update({name: value for name, value in from_anywhere.items() if value != typed[name]})
    mean = f"{best.mean:.6g}{best.note}"
    heading = f"# Trial {best.tried.number} of a search. Its mean {plan.score} return on fresh seeds: {mean}\n"
    text, path = heading + yaml_text.dump({"version": CONFIG_VERSION, **settings}), out / BEST
    if path.exists() and path.read_bytes() != text.encode("utf-8"):
        earlier = (out / f"earlier_best_{number}.yaml" for number in itertools.count(1))
        path.rename(next(each for each in earlier if not each.exists()))
    write_text(path, text)
