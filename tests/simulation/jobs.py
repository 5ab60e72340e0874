"""Generated jobs, and the changes that a user makes to one when resuming it."""

from msgspec import structs

from leader.core.model.plan import (
    Approval,
    Approvers,
    CachePolicy,
    Group,
    Inputs,
    Lock,
    Repeat,
    Wait,
)
from tests.support.jobs import SIZE, new_job, spec

NO_INPUTS = Inputs(digest="", params=())
SECOND_ROUND = "round >= 1"
EMPTY_LIST = "outputs.get('list', '[]') == '[]'"
MAX_DEPTH = 2


def generate_job(random):
    """Some are plain, so that their faults fall on containers rather than on waits."""
    chance = random.choice((0, 0.15, 0.15, 0.3))
    nesting = random.choice((0, 0.4))
    hosting = random.choice((0, 0, 0.5, 1))
    state = new_job(
        _Generator(random, chance, nesting, hosting).flow(None, 0),
        parallelism=random.randint(1, 4),
        params={"flag": "on"},
        fail_fast=random.random() < chance,
        timeout=random.choice((20, 60)) if random.random() < chance else None,
    )
    state.job.waits_for_cleanup = random.random() < 0.3
    return state


class _Generator:
    def __init__(self, random, chance, nesting, hosting):
        self._hosting = hosting
        self._random = random
        self._chance = chance
        self._nesting = nesting

    def flow(self, group, depth):
        random = self._random
        most = 3 if self._nesting else 6
        specs = self._steps(group, depth, "abc"[depth], random.randint(1, most), in_finally=False)
        if random.random() < 2 * self._chance:
            count = 1 if group else random.randint(1, 2)
            specs += self._steps(group, depth, "fgh"[depth], count, in_finally=True)
        return specs

    def _steps(self, group, depth, letter, count, *, in_finally):
        random, specs, earlier = self._random, [], []
        prefix = f"{group}/" if group else ""
        for number in range(count):
            name = f"{prefix}{letter}{number}"
            implicit_needs = bool(earlier) and random.random() < 0.25
            needs = (
                earlier[-1:] if implicit_needs else [n for n in earlier if random.random() < 0.35]
            )
            place = {"member_of": group, "in_finally": in_finally}
            order = {"needs": tuple(needs), "implicit_needs": implicit_needs}
            order["run_after_skip"] = len(needs) == 2
            specs += self._step(name, depth, {**place, **order})
            earlier.append(name)
            if random.random() < 0.25:
                error = f"{prefix}e{letter}{number}"
                if self._nests(depth):
                    specs += self._group(error, depth, {**place, "on_failure_of": name})
                else:
                    specs.append(spec(error, on_failure_of=name, **place))
        return specs

    def _nests(self, depth):
        return depth < MAX_DEPTH and self._random.random() < self._nesting / (1 + 2 * depth)

    def _step(self, name, depth, keys):
        random, chance = self._random, self._chance / (2 if keys["in_finally"] else 1)
        is_group = self._nests(depth)
        need = keys["needs"][0].rpartition("/")[2] if keys["needs"] else None
        for feature in _shared_features(random, need):
            keys.update(feature if random.random() < max(chance, 0.25 * is_group) else {})
        if random.random() < self._nesting / 3:
            until = random.choice((SECOND_ROUND, EMPTY_LIST))
            keys["repeat"] = Repeat(until=until, max=random.randint(1, 3))
        if "for_each" in keys and random.random() < chance:
            keys["when"] = "item != 'y'"
        if is_group:
            return self._group(name, depth, keys)
        keys |= {
            "attempts": random.randint(1, 3),
            "backoff": random.choice((0, 2)),
            "relaunches": random.choice((0, 3, 3)),
            "rerun_if_lost": random.random() < 0.8,
            "timeout": random.choice((None, None, 3)),
            "start_timeout": 15,
            "queue_timeout": random.choice((None, None, 5)),
            "prestart": random.choice((None, None, 0.0, 4.0)),
        }
        for feature in _action_features(random, need):
            keys.update(feature if random.random() < chance else {})
        if random.random() < self._hosting:
            keys |= random.choice(({"workers": 1}, {"workers": 2}, {"workers": 2}, {"unit": "u"}))
        if keys.get("unit"):
            keys.pop("grow_to", None)
        if keys["in_finally"]:
            keys.pop("cache", None)
        return [spec(name, **keys)]

    def _group(self, name, depth, keys):
        random, first = self._random, f"actions.{'abc'[depth + 1]}0.outputs"
        outputs = {
            "value": f"${{{{ {first}.get('value', '') }}}}",
            "list": f"${{{{ {first}.get('list', '[]') }}}}",
        }
        keys |= {
            "group": Group(outputs=outputs, fail_fast=random.random() < self._chance),
            "attempts": random.choice((1, 1, 2)),
            "backoff": random.choice((0, 2)),
            "timeout": random.choice((5, 30)) if random.random() < self._chance else None,
        }
        return [spec(name, argv=(), **keys), *self.flow(name, depth + 1)]


def _shared_features(random, need):
    yield {"allow_failure": True}
    yield {"when": f"params.flag == '{random.choice(('on', 'on', 'off'))}'"}
    yield {"for_each": ["x", "y", "z"][: random.randint(0, 3)], "parallelism": random.randint(1, 2)}
    if need:
        yield {"for_each": f"actions.{need}.outputs.list"}


def _action_features(random, need):
    yield {"artifacts": ("out",)}
    yield {"cache": CachePolicy(ttl=random.choice((None, 30)))}
    yield {"inputs": NO_INPUTS}
    yield {"wait": Wait(every=3, timeout=random.choice((10, 60)))}
    yield {"approval": Approval(question="?", timeout=random.choice((None, 10)))}
    if random.random() < 0.5:
        yield {
            "approval": Approval(question="?", timeout=None, approvers=Approvers(names=("user",)))
        }
    yield {"grow_to": 4 * SIZE.memory}
    yield {"retry_on": (random.choice((3, 4)),)}
    yield {"lock": Lock(name=f"for {(limit := random.randint(1, 2))}", limit=limit)}
    if need:
        yield {"env": {"SEEN": f"${{{{ actions.{need}.outputs.value }}}}"}}


def change(random, plan):
    """A new plan, the names for --from, and the kind of change to each step that this alters."""
    new, start_from, altered = _one_change(random, plan)
    if new is not plan:
        restricted = (each.name for each in new.specs if each.has_restricted_approval)
        altered |= dict.fromkeys(restricted, "value")
    return new, start_from, altered


def _one_change(random, plan):
    dag = [each for each in plan.specs if not each.on_failure_of]
    chosen = random.choice(dag)
    match random.choice(("from", "code", "parameter", "drop")):
        case "from":
            return plan, [chosen.name], {chosen.name: "from"}
        case "parameter":
            flag = "off" if plan.params["flag"] == "on" else "on"
            reading = [
                each.name
                for each in plan.specs
                if not (each.inputs or each.group) or "flag" in (each.when or "")
            ]
            return structs.replace(plan, params={"flag": flag}), [], dict.fromkeys(reading, "value")
        case "drop" if _can_drop(chosen, dag):
            gone = [s.name for s in plan.specs if chosen.name in (s.name, s.on_failure_of)]
            below = tuple(f"{name}/" for name in gone)
            specs = tuple(s for s in plan.specs if not f"{s.name}/".startswith(below))
            return structs.replace(plan, specs=specs), [], dict.fromkeys(gone, "drop")
    chosen = random.choice([each for each in dag if each.argv])
    fixed = structs.replace(chosen, argv=(*chosen.argv, "fixed"))
    specs = tuple(fixed if each is chosen else each for each in plan.specs)
    return structs.replace(plan, specs=specs), [], {chosen.name: "code"}


def _can_drop(chosen, dag):
    is_first = chosen.local_name in ("a0", "b0", "c0")
    return not is_first and not any(chosen.name in each.needs for each in dag)
