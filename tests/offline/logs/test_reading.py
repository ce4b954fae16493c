import gzip
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from armful import limits
from armful.errors import Invalid, TooLarge
from armful.offline.logs.reading import ReadOptions, read_log

MORNING = datetime(2024, 3, 14, 9, 30, tzinfo=UTC).timestamp()
PLAIN = "arm,reward,probability,age\nred,1,0.125,41\nblue,1234.5,0.5,\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_log(path, ReadOptions(**options)))

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        gzip.compress(PLAIN.encode(), mtime=0),
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("\n", "\n\n,,,\n"),
        PLAIN.replace("arm,reward,probability", "ARM,Reward,Propensity"),
        PLAIN + "arm,reward,probability,age\n",
        "Banner test, March\n\n" + PLAIN,
        "sep=;\n" + PLAIN.replace(",", ";").replace(".", ","),
        'arm,reward,probability,age\nred,true,12.5%,41\nblue,"$1,234.50",5e-1,\n',
        "arm;reward;probability;age\nred;1;0,125;41\nblue;1.234,50 €;0,5;\n",
        ",arm,reward,probability,age\n0,red,1,0.125,41\n1,blue,1234.5,0.5,\n",
        '{"arm": "red", "reward": true, "probability": 0.125, "context": {"age": 41}}\n\n'
        '{"Arm": "blue", "Reward": "1234.5", "propensity": 0.5, "age": null}',
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(read, content):
    assert [(row.arm, row.reward, row.probability, row.context) for row in read(content)] == [
        ("red", 1, 0.125, {"age": 41}),
        ("blue", 1234.5, 0.5, None),
    ]


@pytest.mark.parametrize(
    ("time", "options"),
    [
        ("2024-03-14T09:30:00Z", {}),
        ("2024-03-14 10:30:00+01:00", {}),
        ("2024/03/14 09:30", {}),
        ("2024-03-14 09:30:00 UTC", {}),
        ("14.03.2024 09:30", {}),
        ("14/03/24 09:30", {}),
        ("3/14/2024 9:30 AM", {}),
        ("14 March 2024 11:30 GMT+2", {}),
        ("20240314093000", {}),
        ("1710408600", {}),
        ("1710408600000", {}),
        ("45365.39583333333", {}),
        ("24/03/14 09:30", {"date_order": "ymd"}),
        ("2024-03-14 10:30", {"timezone": "Europe/Paris"}),
    ],
)
def test_a_time_reads_the_same_however_it_is_spelled(read, time, options):
    assert read(f"arm,reward,time\na,1,{time}", **options)[0].time == MORNING


def test_a_date_that_could_be_either_is_settled_by_another_row_or_an_option(read):
    def month(*rows, **options):
        first = read("\n".join(["arm,reward,time", *rows]), **options)[0]
        return datetime.fromtimestamp(first.time, UTC).month

    either = ["a,1,01/02/2024"] * 3_000
    assert month(*either, "a,1,13/02/2024") == 2
    assert month(*either, "a,1,01/13/2024") == 1
    assert month(*either, date_order="dmy") == 2
    with pytest.raises(Invalid, match=r"Line 2, column 'time'.*`date_order`"):
        month(*either)


def test_a_number_that_could_be_either_is_settled_by_another_row_or_an_option(read):
    either = "arm;reward\na;1,234\n"
    assert read(either + "a;0,5")[0].reward == 1.234
    assert read(either + "a;0.5")[0].reward == 1234
    assert read(either, decimal="comma")[0].reward == 1.234
    assert read("arm,reward\na,1.234")[0].reward == 1.234
    with pytest.raises(Invalid, match=r"Line 2, column 'reward'.*`decimal`"):
        read(either)


def test_other_columns_are_numbers_booleans_or_text_unless_ignored(read):
    (row,) = read("arm,reward,age,mobile,zip,town,Note\n7,,-1.5,TRUE,01234,NA,x", ignore="note")
    assert (row.arm, row.reward) == ("7", None)
    assert row.context == {"age": -1.5, "mobile": True, "zip": "01234", "town": "NA"}
    assert row.context["mobile"] is True


@pytest.mark.parametrize("name", ["value", "candidate_values", "stands_in_for", "reward_value"])
def test_a_column_of_ones_own_stays_context_whatever_an_export_calls_its_own(read, name):
    for content in (
        f"arm,reward,void,pending,decision_id,{name}\na,1,false,false,d,7",
        f'{{"arm": "a", "reward": 1, "decision_id": "d", "{name}": 7}}',
    ):
        (row,) = read(content)
        assert (row.context, getattr(row, name)) == ({name: 7}, None)


def test_value_is_that_of_the_call_beside_candidate_values(read):
    content = "arm;reward;Value;Candidate values\na;1;1,234;\nb;0;0,50 €;"
    assert [(row.value, row.context) for row in read(content)] == [(1.234, None), (0.5, None)]
    assert read(content, ignore="candidate_values")[0].value == 1.234


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("high;", "'value'.*not a finite number"),
        ("1;[1]", "'candidate_values'.*1 values for 2 `candidates`"),
        ("1;[1,true]", "'candidate_values'.*numbers only"),
        ("1;[1,1e13]", "'candidate_values'.*beyond"),
    ],
)
def test_a_bad_value_is_named_by_line_and_column(read, cells, message):
    with pytest.raises(Invalid, match=f"Line 2, column {message}"):
        read(f'arm;reward;candidates;value;candidate_values\na;1;["a","b"];{cells}')


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("arm", "", "needs an arm"),
        ("arm", "x" * 257, "longer than 256"),
        ("reward", "NaN", "not a finite number"),
        ("reward", "1e999", "beyond"),
        ("reward", "1e13", "beyond"),
        ("reward", "1_0", "not a finite number"),
        ("probability", "0", "not a chance"),
        ("probability", "1.5", "not a chance"),
        ("time", "2999-01-01", "future"),
        ("time", "10:30", "not a time"),
        ("time", "2024-03-14 09:30 CST", "not a time"),
        ("position", "1.5", "whole number"),
        ("void", "maybe", "neither true nor false"),
        ("context", "checkout", "not JSON"),
        ("context", "[1e16]", "beyond"),
        ("candidates", "[]", "not a JSON list"),
        ("income", "nan", "not a finite number"),
    ],
)
def test_a_bad_cell_is_named_by_line_and_column(read, column, cell, cause):
    good = {"arm": "a", "reward": "1", "subject": '"two\nlines"'}
    rows = [{column: ""} | good, good | {column: cell}]
    lines = [",".join(rows[1]), *(",".join(row[name] for name in rows[1]) for row in rows)]
    with pytest.raises(Invalid, match=f"Line 4, column '{column}': .*{cause}"):
        read("\n".join(lines))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("variant,clicks\na,1", "names `arm` and `reward`.*'variant', 'clicks'"),
        ("arm,reward,Arm\na,1,b", "Line 1.*second column"),
        ("arm,reward\na,0,5", "Line 2: there are 3 cells"),
        ("arm,reward,probability\na,1", "Line 2, column 'probability'"),
        ('arm,reward\n"a,1\nb,0', "Line 2: a quoted cell"),
        ("arm,reward\na\x00,1", "Line 2.*NUL"),
        ("arm,reward\né,1".encode("latin-1"), "Line 2.*UTF-8"),
        (PLAIN.encode("utf-16"), "UTF-8"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-9], "cut short"),
        ('[{"arm": "a", "reward": 1}]', "JSON list"),
        ('# saved today\n{"arm": "a", "reward": 1}', "Line 1: this is not JSON"),
        ('{"arm": "a", "reward": 1}\n{"arm": "a", "reward": NaN}', "Line 2: this is not JSON"),
        ('{"arm": "a", "reward": 1}\n[1]', "Line 2.*JSON object"),
        ('{"arm": "a", "rewrad": 1}', "Line 1, column 'reward'"),
        ('{"arm": "a\\u0000", "reward": 1}', "column 'arm'.*NUL"),
        ('{"arm": "a", "reward": 1, "user": [[[[[[[[[1]]]]]]]]]}', "column 'user'.*8 deep"),
        ('{"arm": "a", "reward": 1, "context": [1], "age": 3}', "vector cannot be mixed"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(read, content, message):
    with pytest.raises(Invalid, match=message):
        read(content)


@pytest.mark.parametrize(
    "endless", ["a" * 5_000_000, ('"' + "a" * 1_000 + '\n",') * 5_000], ids=len
)
def test_an_endless_row_is_refused(read, endless):
    with pytest.raises(TooLarge, match="longer than"):
        read("arm,reward\n" + endless)


@pytest.mark.parametrize(("limit", "row"), [("IMPORT_BYTES", b"a,1\n"), ("LOG_EMPTY_ROWS", b"\n")])
def test_a_small_file_that_unpacks_past_a_limit_is_refused(read, monkeypatch, limit, row):
    monkeypatch.setattr(limits, limit, 1_000)
    with pytest.raises(TooLarge, match="over 1,000"):
        read(gzip.compress(b"arm,reward\n" + row * 2_000))


@pytest.mark.parametrize("zone", ["Mars/Base", "../passwd", "Europe", ""])
def test_an_unknown_time_zone_is_refused(zone):
    with pytest.raises(ValidationError, match="time zone"):
        ReadOptions(timezone=zone)
