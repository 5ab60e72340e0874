"""The keys that a workflow from another orchestrator needs."""

import pytest

from leader.app.access.policy import AdmissionPolicy
from leader.config.settings import Settings
from leader.core.model.effects import CacheLookup
from leader.core.model.state import State
from leader.errors import BadInput, Forbidden
from leader.expressions import evaluation
from tests.support.jobs import compiled
from tests.support.story import Story


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("todo: ask Ops", "todo: ask Ops (settle this"),
        ("flow: [{name: b}], todo: [one, two]", "todo: one; two"),
        ("working-dir: here", "must be `image` or an absolute path"),
        ("file: a.py, working-dir: image", "is not for the python runner"),
        ("copy: {/in: ../out}", "must be a path below $LEADER_INPUTS"),
        ("copy: {/in: {from: a/b, mode: 999}}", "must be like 755"),
        ("copy: {/in: '${{ actions.b.outputs.c }}'}", "no action is called 'b'"),
        ("artifacts: {a/b: /out}", "can't be a name"),
        ("outputs: {a: {file: x, value: y}}", "must be `stdout`, or like"),
        ("http: ftp://host", "begins with http://"),
        ("http: http://host, run: x", "has both `run` and `http`"),
        ("s3: {get: 's3://a/b', put: c, to: d}", "must be like {get:"),
        ("resources: {grow-to: 2Gi, memory-limit: none}", "keep grow-to or memory-limit"),
    ],
)
def test_mistakes(keys, message):
    with pytest.raises(BadInput) as refusal:
        compiled(f"flow: [{{name: a, {keys}}}]", {"a.py": ""})

    assert message in str(refusal.value)


def test_limits_and_the_pod_of_a_uses_come_before_an_actions_own_patch():
    library = """
        flow:
          - {name: b, run: x, resources: {memory-limit: none, cpu-limit: 2}, pod: {hostname: own}}
        """
    plan = compiled(
        """
        params: {name: outer}
        flow: [{name: a, uses: lib, pod: {hostname: "${{ params.name }}"}}]
        """,
        {"lib/maki.yml": library},
    )

    limits, outer, own = (patch["spec"] for patch in plan.specs[1].patches)
    assert limits["containers"][0]["resources"] == {"limits": {"cpu": "2", "memory": None}}
    assert (outer, own) == ({"hostname": "outer"}, {"hostname": "own"})


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ("uses: lib, pod: {hostname: a}", "hostname"),
        ("run: x, resources: {memory-limit: none}", "containers.resources.limits.memory"),
    ],
)
def test_allowed_pod_covers_the_keys_that_become_patches(keys, field):
    plan = compiled(f"flow: [{{name: a, {keys}}}]", {"lib/maki.yml": "flow: [{name: b, run: x}]"})
    settings = Settings.gather({}, {"LEADER_HOME": "/nowhere", "LEADER_ALLOWED_POD": "none"})

    with pytest.raises(Forbidden, match=f"may not set {field} "):
        AdmissionPolicy(settings).check_plan(plan)


@pytest.mark.parametrize(
    ("keys", "count"),
    [
        ("files: {/part.sh: echo $LEADER_INDEX}", 2),
        ("env: {PART: $(LEADER_INDEX)}, expand: [LEADER_INDEX]", 2),
        ("files: {/part.sh: echo}", 1),
    ],
)
def test_equal_items_share_a_cache_key_unless_they_read_their_index(keys, count):
    story = Story.of(f"flow: [{{name: a, for-each: [x, x], cache: true, {keys}}}]")

    assert len({each.key for each in story.effects if isinstance(each, CacheLookup)}) == count


def test_run_after_skip():
    story = Story.of("""
        flow:
          - {name: a, when: false}
          - {name: b, needs: [a]}
          - {name: c, needs: [a], run-after-skip: true}
        """)
    story.finish("c", 0)

    assert [story.state.actions[name].state for name in "bc"] == [State.SKIPPED, State.COMPLETE]


@pytest.mark.parametrize(("setting", "running"), [(10, 2), (1, 1)])
def test_the_lower_of_a_jobs_parallelism_and_the_setting_applies(setting, running):
    story = Story.of("parallelism: 2\nflow: [{name: a, for-each: range(5)}]", parallelism=setting)

    assert len(story.state.live_attempts()) == running


def test_compact_json_keeps_the_spaces_in_texts():
    template = "${{ to_json([{'a, b: ': ', ', ', c': [1, 2]}, ': '], compact=true) }}"

    assert evaluation.render(template, {}) == '[{"a, b: ":", ",", c":[1,2]},": "]'


def test_retry_within_counts_from_the_first_attempt_even_across_a_resume():
    story = Story.of("flow: [{name: a, attempts: 9, backoff: 10, retry-within: 35}]")
    for pause in (10, 20):
        story.finish("a", 1)
        story.resume()
        story.wait(pause)
    story.finish("a", 1)

    assert story.action.state is State.FAILED
    assert story.action.message.endswith("no retry can start within 35s")
