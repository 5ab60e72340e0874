"""The keys that a workflow from another orchestrator needs."""

import pytest

from leader.app.access.policy import AdmissionPolicy
from leader.app.inspection.credentials import Masker
from leader.config.settings import Settings
from leader.core.model.effects import CacheLookup
from leader.core.model.plan import Resources
from leader.core.model.state import State
from leader.definition.late_size import late_size
from leader.errors import BadInput, Forbidden
from leader.expressions import evaluation
from leader.expressions.errors import ExpressionError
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
        ("resources: {memory: 2Gi, memory-limit: 1Gi}", "memory-limit is less than memory"),
        ("resources: {cpu: 2, cpu-limit: 500m}", "cpu-limit is less than cpu"),
        (
            "file: a.py, runner: spark/pyspark, exports: {a: csv}, artifacts: {b: c}",
            "must be a list",
        ),
        ("expand: $(TOKEN)", "must list variables' names"),
        ("approval: Go?, copy: {in: b/out}", "copy: needs `run`"),
        ("http: http://host, args: [x]", "args: is not for `http`"),
        ("http: http://host/$(T), secrets: {T: a/b}", "add `expand: [T]`"),
        ("http: {url: 'http://host', unpack: true}", "`unpack` needs `to`"),
        ("http: {url: 'http://host', to: ../up}", "`to` must be a path without `..`"),
        ("http: {url: 'http://host', status: []}", "lists no status"),
        ("http: {url: 'http://host', method: GET /}", "must be like GET or POST"),
        ("http: {url: 'http://host', headers: {'a:b': c}}", "can't be a header's name"),
        ("http: {url: 'http://host', query: {a=b: c}}", "can't be a name in a query"),
        ("http: {url: 'http://host', headers: {a: '${{ params.no }}'}}", "there is no params.no"),
        ("s3: {put: a, to: 's3://a/b', unpack: true}", "`unpack` is only for `get`"),
        ("s3: {get: 's3://a/b', to: a, pack: true}", "`pack` is only for `put`"),
        ("kubectl: {until: a == b}", "needs a `command`"),
        ("kubectl: {command: [get], until: [a == b, a >= 1]}", "'a >= 1' is not like"),
        ("kubectl: {command: [get], outputs: {a: {.metadata.name}}}", "in quotes"),
        ("kubectl: {command: [get], fail-if: 'a == ${{ params.no }}'}", "there is no params.no"),
        ("uses: lib, for-each: [x], pod: {hostname: '${{ item }}'}", "pod: on a `uses`, it can"),
    ],
)
def test_mistakes(keys, message):
    with pytest.raises(BadInput) as refusal:
        compiled(
            f"flow: [{{name: a, {keys}}}]",
            {"a.py": "", "lib/maki.yml": "flow: [{name: b, run: x}]"},
        )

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
        ("flow: [{name: b, uses: lib, pod: {hostname: '${{ job.user }}'}}]", "hostname"),
        (
            "for-each: [1], flow: [{name: b, http: 'http://host'}], "
            "defaults: {resources: {cpu-limit: '${{ item }}'}}",
            "containers.resources.limits.cpu",
        ),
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


def test_a_limit_lowers_the_default_request():
    plan = compiled("flow: [{name: a, resources: {memory-limit: 64Mi, cpu-limit: 50m}}]")

    assert plan.specs[0].size == Resources(50, 64 * 2**20)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"memory-limit": "512m"}, "must be like 512Mi"),
        ({"cpu-limit": "1.2.3"}, "is no amount of CPU"),
        ({"memory": "2Gi", "memory-limit": "1Gi"}, "memory-limit is less than memory"),
    ],
)
def test_a_limit_that_is_decided_at_run_time_is_checked(written, message):
    plan = compiled("flow: [{name: a, for-each: [1Gi], resources: {memory-limit: '${{ item }}'}}]")
    assert plan.specs[0].late.resources == {"memory-limit": "${{ item }}"}
    size = plan.specs[0].size
    assert late_size(size, {"memory-limit": "1Gi"}) == size

    with pytest.raises(ExpressionError, match=message):
        late_size(size, written)


@pytest.mark.parametrize(
    ("keys", "item", "message"),
    [
        ("copy: {'in/${{ item }}': b/c}", "../up", "copy: an expression can't add `..`"),
        ("copy: {'${{ item }}': b/c}", "", "copy: the path ${{ item }} is empty"),
        ("artifacts: {x: 'out/${{ item }}'}", "../up", "artifacts: an expression can't add"),
        ("outputs: {x: {file: '/out/${{ item }}'}}", "../up", "outputs: an expression can't add"),
        ("working-dir: '/work/${{ item }}'", "..", "working-dir: an expression can't add"),
        ("working-dir: '${{ item }}'", "here", "working-dir: must be `image` or an absolute"),
    ],
)
def test_a_value_cannot_lead_a_path_astray(keys, item, message):
    story = Story.of(f"flow: [{{name: a, for-each: ['{item}'], {keys}}}]")

    assert message in story.state.actions["a[0]"].message


@pytest.mark.parametrize(
    ("keys", "workers"),
    [
        ("outputs: {x: {file: /tmp/x}}", 0),
        ("copy: {/in: b/c}", 0),
        ("artifacts: {x: /out}", 0),
        ("working-dir: image, artifacts: [out]", 0),
        ("working-dir: image, outputs: {x: {file: x}}", 0),
        ("working-dir: image, outputs: {x: stdout}", 2),
        ("copy: {in: b/c}, artifacts: {x: out}, files: {/etc/x: y}", 2),
    ],
)
def test_no_worker_is_shared_where_an_attempt_would_find_an_earlier_ones_files(keys, workers):
    plan = compiled(f"flow: [{{name: a, workers: 2, {keys}}}]")

    assert plan.specs[0].policy.workers == workers
    assert bool(plan.notices) == (not workers)


def test_the_program_of_a_request_is_no_part_of_its_code():
    plan = compiled("flow: [{name: a, http: 'http://host'}, {name: b, run: x}]")

    assert not plan.specs[0].files
    assert [list(plan.shared_files_of(each)) for each in plan.specs] == [["transfer.py"], []]


def test_status_masks_a_login_in_a_request():
    request = "{url: 'http://host', headers: {X-Api-Key: one-1234}, query: {token: two-1234}}"
    words = list(compiled(f"flow: [{{name: a, http: {request}}}]").specs[0].argv)

    assert Masker({}).words(words)[-3::2] == ["X-Api-Key: ***", "token=***"]


def test_url_encode():
    assert evaluation.render("${{ url_encode('a/b c&é~') }}", {}) == "a%2Fb%20c%26%C3%A9~"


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
