"""Artifacts and the cache, through a folder, the broker and S3."""

import hashlib
import json
import shutil

import pytest

from tests.support.servers.object_store import SECRET_KEY
from tests.support.servers.proxy import Proxy
from tests.support.user import maki

BYTES = b"0123456789\n" * 100_000
MAKE = {
    "name": "make",
    "run": "mkdir -p out/deep; yes 0123456789 | head -c 1100000 > out/deep/é || true",
    "artifacts": ["out/"],
    "cache": True,
}
USE = {"name": "use", "run": 'sha256sum < "$LEADER_INPUTS/make/out/deep/é"'}
DIGEST = hashlib.sha256(BYTES).hexdigest()


def test_a_bucket_holds_all_of_a_job_and_pods_get_no_key_to_it(leader, s3, services, tmp_path):
    location = s3.serve(leader)
    image = {"image": services.busybox_image}
    definition = maki(
        MAKE, {**USE, **image, "run": USE["run"] + "; env; cat /leader/files/*.json || true"}
    )

    assert "pin it by digest" in leader.run(definition).err or not leader.in_images
    second = leader("run", "--repo", leader.job(definition), "--json").json
    elsewhere = (
        {"LEADER_HOME": str(tmp_path / "elsewhere")} if "LEADER_ZOOKEEPER" in leader.env else {}
    )

    assert second["actions"][0]["cached_from"] == "job"
    for job in ("job", second["id"]):
        log = leader("logs", job, "use", env=elsewhere).out
        assert log.startswith(DIGEST) and (SECRET_KEY not in log or not leader.in_images)
    (listed,) = leader(
        "artifacts", second["id"], "--to", tmp_path / "got", "--json", env=elsewhere
    ).json
    assert listed == {
        "action": "make",
        "folder": "make",
        "path": "out/deep/é",
        "size": len(BYTES),
        "sha256": DIGEST,
        "incomplete": False,
    }
    assert (tmp_path / "got/make/out/deep/é").read_bytes() == BYTES
    assert not [path for path in leader.home.glob("[bs]*/**/*") if path.is_file()]
    leader("gc", "--retention", "0s")
    assert s3.keys(location) == []


def test_a_bucket_that_is_away_is_waited_for(laptop, s3, gate):
    s3.serve(laptop)
    with Proxy(s3.endpoint.removeprefix("http://")) as proxy:
        laptop.env["AWS_ENDPOINT_URL"] = f"http://{proxy.address}"
        running = laptop.start_job(
            maki({**MAKE, "run": f"{MAKE['run']}; {gate.wait('make')}"}, USE)
        )
        gate.await_arrival("make")
        proxy.refusing = True
        gate.open("make")
        running.await_text("make: storing its artifacts: waiting for the storage")

        proxy.refusing = False

        running.finish()
        assert (laptop.reasons("make"), laptop.log("use")[:64]) == (["exit"], DIGEST)


def test_a_bucket_that_cannot_be_used_is_named(laptop, s3):
    s3.serve(laptop)
    for change, told in (
        ({"LEADER_STORAGE": "s3://absent"}, "the storage s3://absent can't be used: NoSuchBucket"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
    ):
        assert told in laptop("run", "--repo", laptop.job(maki(MAKE)), env=change, expect=3).err
    assert laptop("list", "--json").json == []


def test_past_the_brokers_limit_the_message_says_what_to_set(kubernetes):
    big = {"name": "big", "run": "truncate -s 300M big", "artifacts": ["big"], "attempts": 2}

    done = kubernetes.run(maki(big), expect=1)

    assert (
        "over the limit of 256 MiB that can pass through the leader: set `storage` to s3://"
        in done.err
    )
    assert kubernetes.reasons("big") == ["exit"]


def test_a_failed_attempts_artifacts_reach_error_and_finally(laptop):
    read = 'cat "$LEADER_INPUTS/a/core"'
    failing = {
        "name": "a", "run": 'echo "dump $LEADER_ATTEMPT" > core; exit 3', "attempts": 2,
        "artifacts": ["core", "never-made"], "error": {"name": "alert", "run": read},
    }  # fmt: skip

    laptop.run(maki(failing, **{"finally": [{"name": "last", "run": read}]}), expect=1)

    assert laptop.log("alert") == laptop.log("last") == "dump 2\n"
    assert laptop.action("a")["message"] == "exit code 3; after 2 attempts"
    laptop("artifacts", "job", "a", "--attempt", "1", "--to", "got")
    assert (laptop.folder / "got/a/core").read_text() == "dump 1\n"


@pytest.mark.parametrize(
    ("action", "told"),
    [
        ({"run": "true", "artifacts": ["out"]}, "the command succeeded, but left no 'out' to keep"),
        ({"run": 'echo nonsense >> "$LEADER_OUTPUTS"'}, "line 1 of its outputs is not name=value"),
    ],
)
def test_a_success_that_leaves_the_wrong_things_fails(laptop, action, told):
    assert told in laptop.run(maki({"name": "a", **action}), expect=1).err


def test_damaged_artifacts_are_never_used(laptop, gate):
    running = laptop.start_job(maki(MAKE, {"name": "pause", "run": gate.wait("pause")}, USE))
    gate.await_arrival("pause")
    (part,) = laptop.home.glob("storage/*/*/artifacts/*")
    part.write_bytes(part.read_bytes().replace(b"789", b"788", 1))
    gate.open("pause")

    assert "the artifacts of make can't be used: they are damaged" in running.finish(1).err
    assert "the checksum is wrong" in laptop("artifacts", "job", "--to", "got", expect=3).err
    assert list((laptop.folder / "got").iterdir()) == []
    part.unlink()
    assert "make them again with --from make" in laptop("resume", "job", expect=2).err
    laptop("resume", "job", "--from", "make")
    assert laptop.log("use").startswith(DIGEST)


def test_a_hit_needs_its_artifacts_and_a_young_entry(laptop):
    folder = laptop.job(maki({**MAKE, "cache": {"ttl": "1h"}}, USE))

    def cached():
        return laptop("run", "--repo", folder, "--json").json["actions"][0]["cached"]

    assert [cached(), cached()] == [False, True]
    for artifacts in laptop.home.glob("storage/*/*/artifacts"):
        shutil.rmtree(artifacts)
    assert [cached(), cached()] == [False, True]
    # The other file there describes the action's latest key.
    stored = laptop.home.glob("storage/*/cache/*")
    (entry,) = (path for path in stored if "time" in json.loads(path.read_text()))
    assert laptop("gc", "--json").json == []
    entry.write_text(
        json.dumps({**(was := json.loads(entry.read_text())), "time": was["time"] - 3601})
    )
    assert not cached()
    entry.write_text("damaged")
    assert not cached()
