"""What is masked where an action's variables and command are shown."""

import pytest

from leader.app.inspection.credentials import Masker, masked_values


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgres://etl:p@ss@db/x", "postgres://etl:***@db/x"),
        ("host=db password=abc user=x", "host=db password=*** user=x"),
        ('{"client_secret": "a b c", "n": 1}', '{"client_secret": "***", "n": 1}'),
        ("curl -H 'Authorization: Bearer abcdefgh1'", "curl -H 'Authorization: Bearer ***'"),
        ("tool --api-key abc --fast", "tool --api-key *** --fast"),
        ("https://x.test/a?sig=abc&n=1", "https://x.test/a?sig=***&n=1"),
        ("use ghp_" + "a" * 36, "use ***"),
        (
            "-----BEGIN PRIVATE KEY-----\nab\ncd\n-----END",
            "-----BEGIN PRIVATE KEY-----\n***\n-----END",
        ),
        ('PGPASSWORD="$DB" psql --token $T postgres://u:${P}@db', None),
        ("token=${{ params.token }} max_tokens=100 https://x.test:8080/a@b", None),
    ],
)
def test_a_credential_in_a_text_is_masked_and_a_reference_to_one_is_not(text, shown):
    assert Masker({}).text(text) == (shown or text)


def test_a_variable_is_masked_by_its_name_and_so_is_its_value_elsewhere():
    hidden = {"DB_PASSWORD": "hunter22", "api-token": "x", "AWS_SECRET_ACCESS_KEY": "/a+b"}
    plain = {
        "MAX_TOKENS": "9",
        "TOKEN_FILE": "t",
        "USE_AUTH": "true",
        "SORT_KEY": "id",
        "A_TOKEN": "",
    }

    assert masked_values(hidden | plain) == dict.fromkeys(hidden, "***") | plain
    assert Masker(hidden).words(["-phunter22", "--password", "y", "x"]) == [
        "-p***",
        "--password",
        "***",
        "x",
    ]
