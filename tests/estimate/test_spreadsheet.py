"""CSV histories as people save and type them."""

import io

import pytest

from webhook.estimate import spreadsheet
from webhook.estimate.history import read_history
from webhook.estimate.model import Assumptions, CannotEstimate, Job, Size

GIB = 2**30
ASSUMED = Assumptions(Size(16000, 64 * GIB))
SIZED = [Job(0, 90, Size(500, GIB)), Job(3600, 1500, Size(4000, 8 * GIB))]


def read(text):
    data = text if isinstance(text, bytes) else text.encode()
    return read_history(io.BytesIO(data), "jobs.csv", ASSUMED)


@pytest.mark.parametrize(
    "text",
    [
        "start,duration,cpu,memory\n0,90,500m,1Gi\n3600,1500,4,8Gi",
        "memory,end,cpu,start\n8Gi,5110,4,3610\n1073741824,100,0.5,10\n",
        "\ufeffStart,Duration,CPU,Memory\r\n0,90,0.5,1 GiB\r\n\r\n,,,\r\n3600,1500,4,8gi\r\n",
        "start,duration,cpu,memory\r0,90,0.5,1Gi\r3600,1500,4,8Gi\r",
        "Jobs, March\n\nstart;duration;cpu;memory\n0;90;0,5;1Gi\n3.600;1.500;4;8Gi",
        'start,duration,cpu,memory\n0,90,0.5,1Gi\n"3,600","1,500",4,8Gi',
        "started_at\tDuration (min)\tcpu_millicores\tRAM (GiB)\n0\t1.5\t500\t1\n3600\t25\t4000\t8",
        "start,duration,cpu,memory\nh,min,cores,MiB\n0,1.5,0.5,1024\n1,25,4,8192",
        "start, duration, cpu, memory\n0, 1m30s, 0.5, 1Gi\n3600, 0:25:00, \uff14, 8Gi",
        "start,duration,cpu,memory\n0,90,.5,1Gi\nstart,duration,cpu,memory\n3600,1500,4,8Gi",
        b"name,start,duration,cpu,memory\ncaf\xe9,0,90,0.5,1Gi\nb,3600,1500,4,8Gi",
    ],
)
def test_every_way_to_save_a_table_gives_the_same_jobs(text):
    history = read(text)
    assert (history.jobs, history.left_out) == (SIZED, {})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2026-03-12T23:30:15Z", "2026-03-13T02:30:45+02:00"),
        ("2026-03-12 23:30:15", "2026-03-13 00:30:45"),
        ("2026/03/12 23:30:15", "2026/03/13 00:30:45"),
        ("3/12/2026 11:30:15 PM", "3/13/2026 12:30:45 AM"),
        ("12/03/2026 23:30:15", "13/03/2026 00:30:45"),
        ("01.03.2026 23:30:15", "02.03.2026 00:30:45"),
        ("12 Mar 2026 23:30:15 CET", "13 Mar 2026 00:30:45 CET"),
        ("Mar 12 2026 23:30:15 GMT+0100", "Mar 13 2026 01:30:45 GMT+0200"),
        ("1773358215", "1773361845"),
        ("1773358215000", "1773361845000"),
    ],
)
def test_every_spelling_of_two_times_gives_the_same_gap(first, second):
    jobs = read(f"start,duration\n{first},5\n{second},5").jobs
    assert [job.start for job in jobs] == [0, 3630]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start,duration\n01/02/2026 10:00,5\n02/02/2026 10:00,5", "line 2: '01/02/2026' could"),
        ("start,duration\n0,10:30", "line 2: '10:30' could be minutes or hours"),
        ("start;duration\n0;1.500", "line 2: '1.500' could be thousands or a fraction"),
        ("start,duration,memory\n0,5,4", "line 2: memory '4' needs a unit"),
        ("start,duration\n46094.97916,5", "spreadsheet's day number"),
        ("start,end\n2026-03-01 10:00 EST,2026-03-01 16:00 UTC", "several named zones"),
        ("start,duration\n0,5\n2026-03-01 10:00,5", "span over 10 years"),
        ("start,duration\n0,1,5", "line 2 has more cells than the header"),
        ('start,duration,name\n0,5,"a\n9,5,b', "line 2 is not CSV; check its quotes"),
        ("start,start time,duration\n0,0,5", "two columns give the start"),
        ("when,how long\n0,5", "a start column and a duration or end column"),
        ("start,duration\n0,5".encode("utf-16"), "must be UTF-8"),
        ("start,duration,cpu\n0,5,17", "no usable jobs; larger than a node: 1, such as line 2"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_the_cause(text, cause):
    with pytest.raises(CannotEstimate, match=cause):
        read(text)


def test_every_unusable_row_is_named_with_its_reason():
    rows = [",,,lint", "0,5,1", "0,,1", "9,9,1", "0,5,17", "0,5,#REF!", "soon,5,1", "0,1e9,1"]
    history = read("\n".join(["start,end,cpu,name", *rows]))
    assert len(history.jobs) == 1
    assert history.left_out == {
        "never started": ["line 2"],
        "not finished": ["line 4"],
        "did not end after its start": ["line 5"],
        "larger than a node": ["line 6"],
        "unreadable cpu": ["line 7 ('#REF!')"],
        "unreadable start": ["line 8 ('soon')"],
        "longer than a year": ["line 9"],
    }


def test_a_missing_request_takes_the_assumed_one_and_is_counted():
    history = read("start,duration,cpu,memory\n0,5,1,\n1,5,1,1Gi")
    assert [job.size for job in history.jobs] == [Size(1000, 4 * GIB), Size(1000, GIB)]
    assert history.assumed == 1


def test_jobs_that_start_together_are_not_lined_up_by_duration_or_by_row():
    rows = [f"0,{duration}" for duration in range(1, 20)]
    jobs = read("\n".join(["start,duration", *rows])).jobs
    assert jobs != sorted(jobs)
    assert jobs == read("\n".join(["start,duration", *reversed(rows)])).jobs


@pytest.mark.parametrize(("limit", "value"), [("MAX_ROWS", 1), ("MAX_CSV_MIB", 0)])
def test_a_file_past_a_limit_is_refused(monkeypatch, limit, value):
    monkeypatch.setattr(spreadsheet, limit, value)
    with pytest.raises(CannotEstimate, match=f"over the limit of {value} "):
        read("start,duration\n0,5\n1,5")
