"""`working-dir`, `copy`, named artifacts and `expand`, and requests with `http` and `s3`."""

import functools
import http.server
import secrets
import tarfile
import threading

import pytest

from tests.support.servers.object_store import BUCKET

JOB = """
defaults: {working-dir: ROOT/work, image: IMAGE}
flow:
  - name: make
    command: [sh]
    file: make.sh
    artifacts: {tree: ROOT/out, note: note.txt, absent: {path: /no/such, optional: true}}
    outputs:
      here: {file: ROOT/here}
      fallback: {file: /no/such, default: none}
      given: {value: "${{ 1 + 1 }}"}
  - name: read
    working-dir: image
    resources: {memory-limit: none, cpu-limit: 1}
    copy:
      ROOT/in: make/tree
      ROOT/tool: {from: "make/${{ 'note' }}", mode: 755}
      ROOT/absent: {from: make/absent, optional: true}
    files: {ROOT/conf/text: "${{ actions.make.outputs.given }}$(WORD)"}
    env: {WORD: one, BOTH: $(WORD) two}
    expand: [WORD, BOTH]
    command: [sh, -c, 'echo "$0 $1" $(cat ROOT/in/deep/a ROOT/conf/text; ROOT/tool); pwd', $(BOTH), $(HOME)]
    outputs: {said: stdout}
"""
MAKE = "pwd > ../here; mkdir -p ../out/deep; echo a > ../out/deep/a; echo 'echo b' > note.txt"


@pytest.mark.parametrize("cluster", ["laptop", "direct", "docker"])
def test_an_action_finds_and_leaves_its_files_at_fixed_paths(cluster, request, tmp_path):
    user = request.getfixturevalue(cluster)
    root = "/fixed" if user.in_images else str(tmp_path / "fixed")
    image = request.getfixturevalue("services").busybox_image if user.in_images else "unused"
    user.run(JOB.replace("ROOT", root).replace("IMAGE", image), files={"make.sh": MAKE})

    outputs = user.outputs()
    said, folder = outputs["read"]["said"].split("\n")
    assert outputs["make"] == {"here": f"{root}/work", "fallback": "none", "given": "2"}
    assert said == "one two $(HOME) a 2oneb"
    assert folder == "/" if user.in_images else folder.endswith("/job")
    made, read = (user("status", "job", name).out for name in ("make", "read"))
    for line in (f"working-dir: {root}/work", f"output here: {root}/here", "artifact note: note"):
        assert line in made
    assert f"copy: {root}/tool from make/note" in read
    assert f"{root}/conf/text:" in read


def test_a_missing_input_or_artifact_is_named(laptop):
    laptop.run(
        """
        flow:
          - {name: a, run: "true", artifacts: {x: /no/such}}
          - {name: b, needs: [], run: "true", copy: {here: a/x}}
        """,
        expect=1,
    )

    assert "left no '/no/such' to keep" in laptop.action("a")["message"]
    assert "copy: there is no 'a/x' among" in laptop.action("b")["message"]


def test_expand_reads_only_what_the_author_wrote_and_a_shell_can_run_the_command(laptop, tmp_path):
    laptop.env.update(TOKEN="hidden-value", RAW="\udcff")
    job = """
        params: {whole: $(WORD), start: $, code: "; echo injected"}
        defaults: {needs: [], env: {WORD: word}, outputs: {said: stdout}}
        flow:
          - name: values
            working-dir: ROOT
            secrets: {TOKEN: a/b}
            env: {COPY: "${{ params.whole }}", PARAM_OWN: "${{ params.whole }}"}
            expand: [WORD, COPY, TOKEN, RAW]
            files: {ROOT/text: "${{ params.whole }}", raw: $(RAW)}
            file: say.sh
            args: ["${{ params.start }}$(WORD) ${{ params.start }}(WORD)", $(COPY), $(TOKEN), $(RAW)]
          - {name: script, expand: PARAM_CODE, run: "echo safe $(PARAM_CODE)"}
        """
    script = 'echo "$1" "$2" "$PARAM_OWN" "$(cat text)" ${#3}'
    laptop.run(job.replace("ROOT", str(tmp_path / "work")), files={"say.sh": script})

    said = "$word $(WORD) $(WORD) $(WORD) $(WORD) 12"
    assert laptop.outputs() == {"values": {"said": said}, "script": {"said": "safe"}}
    assert "hidden-value" not in laptop("status", "job", "values").out
    again = 'sh "$LEADER_INPUTS/../job/.leader/command.sh"'
    assert laptop("shell", "job", "values", "--", "sh", "-c", again).out.strip() == said


@pytest.fixture
def site(tmp_path):
    """Serves a folder, and answers a POST with 201, its token and its body."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(201)
            self.end_headers()
            self.wfile.write(self.headers["Token"].encode() + b" " + body)

    (folder := tmp_path / "site").mkdir()
    (folder / "page").write_text("text")
    with tarfile.open(folder / "packed", "w:gz") as archive:
        archive.add(folder / "page", "top/page")
    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_http_requests(laptop, site):
    job = """
        defaults: {needs: [], allow-failure: true, outputs: {body: stdout}}
        flow:
          - {name: get, http: "SITE/${{ 'page' }}"}
          - name: post
            env: {T: t}
            expand: T
            http: {url: SITE, method: post, headers: {Token: $(T)}, body: é, status: 201}
          - name: unpack
            http: {url: SITE/packed, to: in/tree, unpack: true}
            outputs: {body: {file: in/tree/page}}
          - {name: missing, http: SITE/missing}
          - {name: other, http: {url: SITE/page, status: 201}}
        """
    laptop.run(job.replace("SITE", site))

    outputs, states = laptop.outputs(), laptop.states()
    assert [outputs[name]["body"] for name in ("get", "post", "unpack")] == ["text", "t é", "text"]
    assert (states["missing"], states["other"]) == ("failed", "failed")
    assert "http: the server answered 404" in laptop.log("missing")


def test_s3_transfers(laptop, s3):
    laptop.env.update(s3.variables)
    job = """
        defaults: {files: {tree/deep/a: text}}
        flow:
          - {name: folder, s3: {put: tree, to: "PLACE/tree"}}
          - {name: packed, s3: {put: tree, to: "PLACE/packed", pack: true}}
          - {name: prefix, s3: {get: "PLACE/tree", to: got}, outputs: {a: {file: got/deep/a}}}
          - name: object
            s3: {get: "PLACE/packed", to: got, unpack: true}
            outputs: {a: {file: got/deep/a}}
          - {name: missing, s3: {get: "PLACE/nothing", to: got}}
        """
    laptop.run(job.replace("PLACE", f"s3://{BUCKET}/{secrets.token_hex(4)}"), expect=1)

    outputs = laptop.outputs()
    assert outputs["prefix"] == outputs["object"] == {"a": "text"}
    assert "s3: there is no s3://" in laptop.log("missing")
