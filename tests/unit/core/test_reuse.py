"""What the cache goes by, and what a resume with changes keeps."""

import pytest
from msgspec import structs

from leader.core.model.effects import CacheLookup, CacheStore, DeleteContainer
from leader.core.model.plan import CachePolicy, Inputs
from leader.core.model.state import ActionResult
from leader.core.model.unit import UnitPod
from leader.core.policies.rerun import plan_rerun
from leader.core.policies.rerun_plan import RerunOptions
from tests.support.jobs import after, spec
from tests.support.story import Story, created


def cache_key(*, upstream="1", params=None, unit_pods=None, shared_files=None, **keys):
    story = Story(
        spec("first"), after("between", "first"), after("a", "between", cache=CachePolicy(ttl=None), **keys),
        params={"p": "1", "q": "1", **(params or {})}, unit_pods=unit_pods, shared_files=shared_files or {},
    )  # fmt: skip
    story.finish("first", result=ActionResult(outputs={"x": upstream}))
    (recall,) = (effect for effect in story.finish("between") if isinstance(effect, CacheLookup))
    return recall.key


def test_what_the_cache_goes_by():
    declared = Inputs(digest="files", params=("p",))
    assert cache_key() == cache_key(attempts=3, timeout=1)
    assert cache_key(inputs=declared) == cache_key(inputs=declared, params={"q": "2"})
    keys = [
        cache_key(), cache_key(upstream="2"), cache_key(params={"q": "2"}), cache_key(argv=("other",)),
        cache_key(image="other"), cache_key(config={"k": "v"}), cache_key(file_digest="other"),
        cache_key(inputs=declared), cache_key(inputs=declared, params={"p": "2"}),
        cache_key(inputs=structs.replace(declared, digest="other")),
        *(cache_key(inputs=declared, env={"Q": "${{ params.q }}"}, params={"q": q}) for q in "12"),
    ]  # fmt: skip
    assert len(set(keys)) == len(keys)


def test_a_unit_and_a_plug_in_count_in_the_cache_key():
    def in_unit(image, *patches):
        return cache_key(unit_pods={"a": UnitPod(image, patches)})

    def of_plug_in(code, **keys):
        return cache_key(framework="dbt", shared_files={"dbt": {"run.py": code}}, **keys)

    keys = [
        cache_key(), in_unit("one"), in_unit("two"), in_unit("two", {"spec": {"hostname": "h"}}),
        of_plug_in("1"), of_plug_in("2"), of_plug_in("2", paths={"PATH": "bin"}),
    ]  # fmt: skip
    assert len(set(keys)) == len(keys)


def test_the_keys_of_the_first_release_still_hit():
    story = Story(
        spec("first", for_each=["é", 1.5]),
        after("a", "first", for_each=[{"n": 2.5}], cache=CachePolicy(ttl=None)),
    )
    story.finish("first[0]", result=ActionResult(outputs={"y": "é", "x": "1"}))
    (recall,) = (effect for effect in story.finish("first[1]") if isinstance(effect, CacheLookup))

    assert recall.key == "4ce084977330fc04fb62c63031abec009aa022bd3845601946fe8492f34c48d0"
    assert cache_key() == "7c0688a966c7101e52aaef327dc94943c6e94e7d73f3547652d8f5b31a25e3b1"


@pytest.mark.parametrize("moved_by", [None, "setting", "unit"])
def test_an_adopted_attempt_is_cached_only_under_the_image_that_it_ran_in(moved_by):
    story = Story(spec("a", cache=CachePolicy(ttl=None)))
    story.answer_lookup("a")
    story.start()
    job = story.state.job
    if moved_by == "setting":
        settings = {**job.target.settings, "image": "other"}
        job.target = structs.replace(job.target, settings=settings)
    elif moved_by == "unit":
        story.unit_pods = {"a": UnitPod("other", ())}

    story.resume()

    assert any(isinstance(effect, CacheStore) for effect in story.end(0)) == (moved_by is None)
    assert story.action.state == "complete"


def test_a_hit_starts_no_container_and_from_goes_past_the_cache():
    story = Story(
        spec("a", cache=CachePolicy(ttl=60)), after("b", "a", cache=CachePolicy(ttl=None))
    )
    for name in "ab":
        story.answer_lookup(name, ActionResult(outputs={"x": "1"}))
    assert (story.run_all(), story.action.result.outputs) == ([], {"x": "1"})

    story.resume(plan_rerun(story.state, story.state.plan, RerunOptions(start_from=("a",))))

    assert story.run_all() == ["a", "b"]


NONE = Inputs(digest="", params=())
PIPELINE = (
    spec("declared", inputs=Inputs(digest="1", params=("p",)), file_digest="1"),
    after("next", "declared", inputs=NONE),
    spec("undeclared"),
    spec("refers", inputs=NONE, env={"X": "${{ params.q }} ${{ config.k }}"}),
)


@pytest.mark.parametrize(
    ("of_plan", "of_first", "reruns", "possibly_stale"),
    [
        ({}, {"policy": spec("", attempts=5).policy}, [], []),
        ({}, {"argv": ("fixed",)}, ["declared", "next"], []),
        ({"code_digest": "2"}, {"file_digest": "2"}, ["declared", "next"], ["undeclared"]),
        ({}, {"inputs": Inputs(digest="2", params=("p",))}, ["declared", "next"], []),
        ({"params": {"p": "2", "q": "1"}}, {}, ["declared", "undeclared", "next"], []),
        ({"params": {"p": "1", "q": "2"}}, {}, ["undeclared", "refers"], []),
        ({"config": {"k": "2"}}, {}, ["refers"], []),
        ({"config": {"k": "1", "other": "2"}}, {}, [], []),
    ],
)
def test_what_a_revision_reruns(of_plan, of_first, reruns, possibly_stale):
    story = Story(*PIPELINE, params={"p": "1", "q": "1"}, config={"k": "1"})
    story.run_all()
    specs = (structs.replace(PIPELINE[0], **of_first), *PIPELINE[1:])

    story.resume(
        rerun_plan := plan_rerun(
            story.state, structs.replace(story.state.plan, specs=specs, **of_plan)
        )
    )

    assert (story.run_all(), rerun_plan.possibly_stale) == (reruns, possibly_stale)


def test_a_revision_stops_only_the_attempts_that_it_outdates():
    story = Story(spec("a"), spec("kept"), spec("dropped"))
    for name in ("a", "kept", "dropped"):
        story.start(f"job-{name}-1")
    plan = structs.replace(story.state.plan, specs=(spec("a", argv=("fixed",)), spec("kept")))

    effects = story.resume(plan_rerun(story.state, plan))
    assert (
        effects
        == story.resume()
        == [DeleteContainer("job-a-1", "uid"), DeleteContainer("job-dropped-1", "uid")]
    )

    assert created(story.end(0)) == ["job-a-2"]
    assert story.states == {"a": "queued", "kept": "running"}


def test_a_fan_out_that_starts_over_forgets_its_instances_but_counts_attempts_on():
    story = Story(spec("a", for_each=[1, 2, 3]))
    story.run_all()

    story.resume(
        plan_rerun(story.state, structs.replace(story.state.plan, specs=(spec("a", for_each=[4]),)))
    )
    story.resume()

    assert (story.run_all(), list(story.states), story.gos["a[0]"].attempt) == (
        ["a[0]"],
        ["a", "a[0]"],
        2,
    )


def test_an_attempt_from_before_a_revision_fills_no_cache_entry():
    story = Story(spec("a", cache=CachePolicy(ttl=None)))
    story.answer_lookup("a")
    story.start()
    story.resume(plan_rerun(story.state, structs.replace(story.state.plan, code_digest="other")))

    assert not any(isinstance(effect, CacheStore) for effect in story.end(0))
    assert story.action.state == "complete"


@pytest.mark.parametrize(
    ("keys", "of_plan", "reruns", "possibly_stale"),
    [
        ({}, {"params": {"p": "1", "new": "1"}}, [], ["a"]),
        ({}, {"params": {"p": "1", "new": "1"}, "given": ("new",)}, ["a"], []),
        ({"argv": ("${{ params }}",)}, {"params": {}}, ["a"], []),
    ],
)
def test_a_parameter_that_comes_or_goes(keys, of_plan, reruns, possibly_stale):
    story = Story(spec("a", **keys), params={"p": "1"})
    story.run_all()

    rerun_plan = plan_rerun(story.state, structs.replace(story.state.plan, **of_plan))

    assert (list(rerun_plan.reset), rerun_plan.possibly_stale) == (reruns, possibly_stale)
