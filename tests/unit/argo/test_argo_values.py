"""Tags, expressions and conditions have the values that they have in Argo, also inside scripts."""

import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from leader.argo.actions import python_scripts, shell_scripts
from leader.argo.expressions import conditions, tags
from leader.argo.expressions.tags import Tag
from leader.argo.expressions.values import Expr, member
from leader.argo.report import Untranslatable
from leader.argo.writing import yaml_text
from leader.expressions import evaluation, syntax

PARAMS = {
    "n": "7",
    "word": "heads",
    "flag": "true",
    "none": "[]",
    "a-b": " x/ ",
    "doc": '{"k": [{"v": 1}, {"v": 2}]}',
}


def lookup(path):
    return (Expr(member("params", path[1])),) if path[0] == "p" else None


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{{p.n}}-{{ p.word }}", "7-heads"),
        ("{{.items}} ${{ kept }} {{{p.n}}}", "{{.items}} ${{ kept }} {7}"),
        ("{{=asInt(p.n) * (2 + 1) - -1}}", "22"),
        ("{{=p.n == '7' && !(p.word contains 'x') ? p.word + '!' : 'no'}}", "heads!"),
        ("{{=sprig.trimSuffix('/', sprig.trim(p['a-b']))}}", "x"),
        ("{{=sprig.replace('h', 'b', p.word) | upper()}}", "BEADS"),
        ("{{=jsonpath(p.doc, '$.k[1].v')}} {{=jsonpath(p.doc, '$.k[*].v')}}", "2 [1,2]"),
        ("{{=toJson(map(filter(1..4, {# > 2}), # * 2))}}", "[6,8]"),
        ("{{=sprig.default('d', p.word)}} {{=p.word not in ['a']}}", "heads true"),
        ("{{=sprig.trunc(-2, p.word)}} {{=sprig.regexFind('e(a)d', p.word)}}", "ds ead"),
    ],
)
def test_tags(text, value):
    assert evaluation.render(tags.render(text, lookup), {"params": PARAMS}) == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{{p.word}} == heads", True),
        ("'{{p.word}}-{{p.n}}' != \"heads-7\"", False),
        ("{{p.n}} > 10", False),
        ("'{{p.n}}' > '10'", True),
        ("{{p.n}} % 2 == 1.0 && ({{p.flag}} || false)", True),
        ("{{p.flag}} == false", False),
        ("!{{p.flag}} || {{p.word}} =~ ea", True),
        ("{{p.word}} in (tails, edge)", False),
        ('{{p.none}} != ""', False),
        ("{{=p.n == '7'}}", True),
    ],
)
def test_conditions(text, value):
    test = syntax.parse(conditions.translate(text, lookup).code)

    assert evaluation.evaluate(test, {"params": PARAMS}) is value


@pytest.mark.parametrize(
    "text",
    ["{{=sprig.uuidv4()}}", "{{=1 / 2}}", "{{=p.n ** 2}}", "{{=(}}", "{{=" + "(" * 99 + "}}"],
)
def test_what_has_no_counterpart_is_refused(text):
    with pytest.raises(Untranslatable):
        tags.render(text, lookup)


def rewritten(language, script, value):
    first, *others = script.split("@")
    tag = Tag("x", (Expr("params.x", samples=(value,)),))
    pieces = [first, *(each for text in others for each in (tag, text))]
    return language.with_variables(pieces, lambda _: "X")


def printed(program, script, value):
    env = {"PATH": "/usr/bin:/bin", "X": value}
    return subprocess.run([program, "-c", script], env=env, capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    ("script", "value"),
    [
        ("printf '<%s>' @ end", "-a  -b"),
        ("printf '<%s>' @ end", ""),
        ("printf '<%s>' \"@s\" '@' 'a @ b' dir/@.txt", "two  words"),
        ("printf '<%s>' '@'", '{"a": "$b"}'),
        ('v=@; echo "$(echo "$v" \'@\') $((@ + 1))" # it\'s @', "4"),
        ("cat <<END\n'@_x'\nEND\necho '@'", "a b"),
    ],
)
def test_a_variable_in_a_shell_script_does_what_the_pasted_value_did(script, value):
    with_variables = rewritten(shell_scripts, script, value)

    assert printed("sh", with_variables, value) == printed("sh", script.replace("@", value), "")


@pytest.mark.parametrize(
    ("script", "value"),
    [
        ("@ --flag", "ls"),
        ("true && A=1 @", "ls"),
        ("echo @", "a; b"),
        ('echo "@"', '{"a": 1}'),
        ("echo '@'", "it's"),
        ("echo $@ ${a:-b}", "HOME"),
        ("cat <<'END'\n@\nEND", "a"),
        ("for i in {1..@}; do :; done", "3"),
        ("echo {@..9}", "3"),
        ('echo "$URL_@"', "prod"),
        ("tables=(@)", "orders"),
        ("out=$(@)", "ls"),
    ],
)
def test_a_value_that_is_code_stays_pasted(script, value):
    assert rewritten(shell_scripts, script, value) is None


def test_python_reads_whole_strings_from_variables():
    script = '"""Says."""\nfrom __future__ import annotations\nprint("@", \'\'\'@\'\'\')'

    assert printed(sys.executable, rewritten(python_scripts, script, "a b"), "a b") == b"a b a b\n"
    for pasted in (
        *("print(@)", "print('a@')", "print(f'@')", "print('@' 'b')", "print(b'@')"),
        "match 1:\n case '@': pass",
        "def f():\n print('@')\n import os",
    ):
        assert rewritten(python_scripts, pasted, "1") is None


TEXTS = st.text("ab1 .:#-'\"\\\n\t{}[],&*?é\x85\u2028", max_size=8) | st.sampled_from(
    ["no", "1e3", "0o7", "~", "<<", "2026-01-31"]
)
VALUES = st.recursive(
    TEXTS | st.integers() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(VALUES)
def test_what_is_written_reads_back(value):
    written = {"key": value, "flow": [{"name": value}]}

    assert yaml.safe_load(yaml_text.dump(written)) == written
