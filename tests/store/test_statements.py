from dueline.store.statements import fill, read_statements

TEXT = """\
-- About the file.

-- name: first
-- Isn't it {gone}?
DELETE FROM runs
WHERE key = {}

-- name: second
SELECT '--', "a--b" FROM runs WHERE key = {}
"""


def test_comments_are_dropped_and_quoted_text_is_kept():
    assert read_statements(TEXT) == {
        "first": "DELETE FROM runs\nWHERE key = {}",
        "second": """SELECT '--', "a--b" FROM runs WHERE key = {}""",
    }


def test_placeholders_follow_the_order_of_the_text_through_its_parts():
    template = "SELECT '?' WHERE a = {} AND {conditions} LIMIT {}"
    filled = fill(template, iter(["$1", "$2", "$3", "$4"]), conditions="b IN ({}, {})")
    assert filled == "SELECT '?' WHERE a = $1 AND b IN ($2, $3) LIMIT $4"
