"""Against a server on loopback."""

import hashlib
import http.server
import io
import socket
import threading
import zipfile
from types import SimpleNamespace

import pytest

from fpsp_ray.data.download import MIRROR, RELEASES, download
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.errors import UserError
from fpsp_ray.files import LEDGER, file_digest

OSIE = RELEASES["osie"]
FILES = {"a": b"a", "deep/b": b"b"}
CHECKSUMS = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}


def zipped(files):
    """As GitHub packs a commit."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.mkdir("repository-commit")
        for name, content in files.items():
            archive.writestr(f"repository-commit/{name}", content)
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(MIRROR, f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture
def site(monkeypatch, offline):
    """Serves its `archive` to every request, after the mishaps in its `troubles`."""
    site = SimpleNamespace(archive=zipped(FILES), troubles=[], asked=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            trouble = site.troubles.pop(0) if site.troubles else None
            self.send_response(trouble if isinstance(trouble, int) else 200)
            self.send_header("Content-Length", str(len(site.archive)))
            self.end_headers()
            self.wfile.write(site.archive[:20] if trouble == "cut" else site.archive)

        def log_message(self, *_):
            pass

    monkeypatch.setattr("fpsp_ray.data.download.BACKOFF_SECONDS", 0, raising=False)
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv(MIRROR, f"http://127.0.0.1:{server.server_port}/")
        yield site
        server.shutdown()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != LEDGER)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_one_request_brings_the_listed_files_and_no_others(site, tmp_path):
    site.archive = zipped(FILES | {"unlisted": b"?", "../outside": b"?"})
    for _ in range(2):
        download(OSIE, CHECKSUMS, tmp_path / "data")
    assert site.asked == [f"/{OSIE.repository}/archive/{OSIE.commit}.zip"]
    assert contents(tmp_path) == {f"data/{name}": content for name, content in FILES.items()}


def test_a_busy_server_and_a_broken_transfer_are_tried_again(site, tmp_path):
    site.troubles = [429, 503, "cut", 429]
    download(OSIE, CHECKSUMS, tmp_path)
    assert contents(tmp_path) == FILES and len(site.asked) == 5


@pytest.mark.parametrize(
    ("change", "cause", "requests"),
    [
        ({"archive": zipped(FILES | {"deep/b": b"tampered"})}, "deep/b does not match its checksum", 1),
        ({"archive": zipped({"a": b"a"})}, "the archive lacks deep/b", 1),
        ({"archive": b"<html>Sign in to the guest network</html>"}, "not a sound archive", 1),
        ({"troubles": [404]}, "answers 404", 1),
        ({"troubles": [429] * 99}, "answers 429", 6),
        ({"troubles": ["cut"] * 99}, "keeps breaking off", 3),
    ],
)
def test_a_failure_names_its_cause_and_keeps_nothing(site, tmp_path, change, cause, requests):
    vars(site).update(change)
    with pytest.raises(UserError, match=f"{cause}.*--data"):
        download(OSIE, CHECKSUMS, tmp_path)
    assert contents(tmp_path) == {} and len(site.asked) == requests


def test_the_users_files_stay(site, tmp_path):
    theirs = {"a": b"corrected by hand", "photo.jpg": b"mine"}
    for name, content in theirs.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=r"a would be replaced.*Move it away"):
        download(OSIE, CHECKSUMS, tmp_path)
    assert contents(tmp_path) == theirs and not site.asked
    (tmp_path / "a").unlink()
    download(OSIE, CHECKSUMS, tmp_path)
    assert contents(tmp_path) == theirs | FILES


@pytest.mark.parametrize("name", RELEASES)
def test_offline_says_what_to_fetch_and_where_to_point(tmp_path, name):
    release = RELEASES[name]
    with pytest.raises(UserError, match=f"github.com/{release.repository}/archive/{release.commit}.zip.*--data"):
        open_dataset(name, tmp_path)


def test_psm_arrives_whole(shared, psm, site, tmp_path):
    site.archive = zipped(contents(shared / "data/psm"))
    dataset = open_dataset("psm", tmp_path / "work")
    assert (dataset.name, dataset.key) == ("psm", psm.key)
    assert "separate download" in dataset.notes[-1]


def test_the_checksums_are_those_of_osie(shared, osie):
    checksums = OSIE.checksums()
    assert tuple(checksums[f"data/stimuli/{name}"] for name in osie.images) == osie.digests
    assert checksums["data/eye/fixations.mat"] == file_digest(shared / "data/osie/data/eye/fixations.mat")
