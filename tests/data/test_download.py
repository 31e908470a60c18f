"""Against a server on loopback."""

import functools
import http.server
import socket
import threading

import pytest

from fpsp_ray.data.download import MIRROR, RELEASES, download
from fpsp_ray.data.sources import open_dataset
from fpsp_ray.errors import UserError
from fpsp_ray.files import file_digest

OSIE = RELEASES["osie"]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(MIRROR, f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture
def serve(tmp_path, monkeypatch, offline):
    """`serve(release, folder)` publishes a folder, and returns the list of the files asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path.rpartition("/")[2])

    def publish(release, folder):
        (tmp_path / "site" / release.repository).mkdir(parents=True)
        (tmp_path / "site" / release.repository / release.commit).symlink_to(folder)
        return asked

    handler = functools.partial(Handler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler, bind_and_activate=False) as server:
        server.request_queue_size = 32
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv(MIRROR, f"http://127.0.0.1:{server.server_port}")
        yield publish
        server.shutdown()


def test_a_download_goes_on_where_it_stopped(serve, tmp_path):
    (origin := tmp_path / "origin").mkdir()
    for name in "abc":
        (origin / name).write_text(name)
    checksums, folder = {name: file_digest(origin / name) for name in "abc"}, tmp_path / "data"
    asked = serve(OSIE, origin)
    (origin / "c").write_text("tampered")
    with pytest.raises(UserError, match=r"^c from .* does not match its checksum"):
        download(OSIE, checksums, folder)
    assert sorted(path.name for path in folder.iterdir()) == ["a", "b"]
    (origin / "c").unlink()
    with pytest.raises(UserError, match="404"):
        download(OSIE, checksums, folder)
    (origin / "c").write_text("c")
    (folder / "a").write_text("damaged here")
    asked.clear()
    for _ in range(2):
        download(OSIE, checksums, folder)
    assert asked == ["a", "c"]
    assert [(folder / name).read_text() for name in "abc"] == list("abc")


@pytest.mark.parametrize("name", RELEASES)
def test_offline_says_what_to_fetch_and_where_to_point(tmp_path, name):
    release = RELEASES[name]
    with pytest.raises(UserError, match=f"github.com/{release.repository}/archive/{release.commit}.zip.*--data"):
        open_dataset(name, tmp_path)


def test_psm_arrives_whole(shared, psm, serve, tmp_path):
    serve(RELEASES["psm"], shared / "data/psm")
    dataset = open_dataset("psm", tmp_path / "work")
    assert (dataset.name, dataset.key) == ("psm", psm.key)
    assert "separate download" in dataset.notes[-1]


def test_the_checksums_are_those_of_osie(shared, osie):
    checksums = OSIE.checksums()
    assert tuple(checksums[f"data/stimuli/{name}"] for name in osie.images) == osie.digests
    assert checksums["data/eye/fixations.mat"] == file_digest(shared / "data/osie/data/eye/fixations.mat")
