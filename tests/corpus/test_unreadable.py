"""Only "not found" means absent. Any other failure names the file and its cause."""

import os
import pickle
from pathlib import Path
from threading import Thread

import boto3
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from s3fs import S3FileSystem
from werkzeug.serving import make_server

from lengthwise import LengthwiseError
from lengthwise.core.locations import children, location
from lengthwise.corpus.reader import Corpus

FAILURES = {"403 Forbidden": "Forbidden", "503 Service Unavailable": "Service Unavailable"}


@pytest.fixture(scope="module")
def server():
    """S3 on loopback, which fails each request whose line holds a key of `failing`."""
    store, failing = DomainDispatcherApplication(create_backend_app), {}

    def application(request, respond):
        line = f"{request['REQUEST_METHOD']} {request['PATH_INFO']}?{request['QUERY_STRING']}"
        for part, status in failing.items():
            if part in line.replace("%2F", "/"):
                respond(status, [("Content-Length", "0")])
                return []
        return store(request, respond)

    http = make_server("127.0.0.1", 0, application, threaded=True)
    Thread(target=http.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{http.port}"
    settings = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "DEFAULT_REGION": "us-east-1"}
    settings |= {"ENDPOINT_URL": url, "EC2_METADATA_DISABLED": "true", "MAX_ATTEMPTS": "1"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setattr(S3FileSystem, "retries", 1)
        S3FileSystem.clear_instance_cache()
        bucket = boto3.Session().resource("s3").create_bucket(Bucket="strict")
        for key in ("rows/a.csv", "rows/b.csv", "rows/c.csv", "years/1/a.csv", "years/2/a.csv"):
            bucket.put_object(Key=key, Body=b"text,label\nsome words,a\n", ACL="public-read")
        bucket.put_object(Key="rows", Body=b"")  # as Hadoop marks a folder
        yield url, failing
    S3FileSystem.clear_instance_cache()
    http.shutdown()


@pytest.fixture
def failing(server):
    yield server[1]
    server[1].clear()


def test_a_store_that_answers_gives_every_row(failing):
    names = ("rows", "rows/*.csv", "years/*/a.csv", "**/a.csv")
    assert [Corpus.open(f"s3://strict/{name}").rows for name in names] == [3, 3, 2, 3]
    missing = location("s3://strict/rows") / "none.csv"
    assert not (missing.exists() or missing.is_file() or missing.is_dir())


@pytest.mark.parametrize("status", FAILURES)
@pytest.mark.parametrize("request_line", ["/rows/b.csv", "GET /strict/rows/b.csv"])
@pytest.mark.parametrize("name", ["rows", "rows/*.csv"])
def test_a_part_that_cannot_be_read_stops_the_job(failing, status, request_line, name):
    failing[request_line] = status
    with pytest.raises(LengthwiseError, match=f"s3://strict/rows/b.csv can't be read: .*{FAILURES[status]}"):
        Corpus.open(f"s3://strict/{name}")


@pytest.mark.parametrize("status", FAILURES)
def test_a_folder_that_cannot_be_listed_stops_a_pattern(failing, status):
    failing["prefix=years/2/"] = status
    with pytest.raises(LengthwiseError, match="years/2 can't be read"):
        Corpus.open("s3://strict/years/*/*.csv")


@pytest.mark.parametrize("status", FAILURES)
@pytest.mark.parametrize("question", ["exists", "is_file", "is_dir"])
def test_children_and_pickles_are_as_strict(server, failing, status, question):
    folder = location("s3://strict/rows")
    paths = [
        children(folder)[1],
        (folder / "a.csv").with_name("b.csv"),
        location(f"{server[0]}/strict/rows/b.csv"),
    ]
    failing["/rows/b.csv"] = status
    for path in paths:
        with pytest.raises(LengthwiseError, match=r"b\.csv can't be read"):
            getattr(pickle.loads(pickle.dumps(path)), question)()


def test_a_local_folder_that_cannot_be_listed_stops_a_pattern(monkeypatch):
    for folder in ("open", "locked"):
        Path("rows", folder).mkdir(parents=True)
        Path("rows", folder, "a.csv").write_text("text\nsome words\n")

    def scandir(path, real=os.scandir):  # file modes don't stop the root user
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied")
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        for pattern in ("rows/*/*.csv", "rows/**/*.csv"):
            with pytest.raises(LengthwiseError, match="locked can't be read: Permission denied"):
                Corpus.open(pattern)


def test_a_broken_link_among_the_parts_stops_the_job():
    Path("rows").mkdir()
    Path("rows/a.csv").write_text("text\nsome words\n")
    Path("rows/b.csv").symlink_to("gone.csv")
    for name in ("rows", "rows/*.csv"):
        with pytest.raises(LengthwiseError, match=r"b\.csv can't be read: No such file"):
            Corpus.open(name)
