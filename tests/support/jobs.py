"""Jobs as the core takes them."""

from leader.core.plan import Plan, Policy, Size, Source, Step
from leader.core.records import Job, JobState, Placement

SIZE = Size(100, 2**28)
SOURCE = Source(
    repo="repo", ref=None, commit=None, path=".", env="default", snapshot=True, digest=""
)
PLACEMENT = Placement(
    host="host", home="", storage="", cluster_id=None, settings={"cluster": "local"}
)


def step(name, *, needs=(), handles=None, **policy):
    return Step(
        name=name, argv=("true",), size=SIZE, needs=needs, handles=handles, policy=Policy(**policy)
    )


def new_job(steps, *, parallelism=10):
    job = Job(
        id="job", slug="job", installation="test", name="job", user="user", secret="secret",
        source=SOURCE,
        placement=PLACEMENT, parallelism=parallelism, created=0.0,
    )  # fmt: skip
    return JobState(job, Plan(name="job", source=SOURCE, steps=tuple(steps)))
