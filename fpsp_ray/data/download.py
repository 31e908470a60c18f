"""OSIE and PSM from their authors' repositories, each as one archive of a pinned commit."""

import hashlib
import os
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from fpsp_ray.console import err, progress
from fpsp_ray.errors import UserError
from fpsp_ray.files import check_outputs, file_digest, write_outputs

HOST, MIRROR = "https://github.com", "FPSP_DATA_MIRROR"
TIMEOUT_SECONDS = 5, 30  # to connect, and between bytes
BUSY = 429, 500, 502, 503, 504
BACKOFF_SECONDS = 1.0


@dataclass(frozen=True)
class Release:
    name: str
    repository: str
    commit: str
    terms: str

    def checksums(self) -> dict[str, str]:
        lines = resources.files(__package__).joinpath(f"checksums/{self.name}.sha256").read_text().splitlines()
        return {file: digest for digest, file in map(str.split, lines)}

    def archive(self, host: str) -> str:
        return f"{host.rstrip('/')}/{self.repository}/archive/{self.commit}.zip"


RELEASES = {
    "osie": Release(
        "osie",
        "NUS-VIP/predicting-human-gaze-beyond-pixels",
        "4a467890fcb40a2fec04cdded552760942bac7a4",
        "OSIE is by Xu, Jiang, Wang, Kankanhalli and Zhao (Journal of Vision, 2014), under the MIT licence.",
    ),
    "psm": Release(
        "psm",
        "xuyanyu-shh/Personalized-Saliency",
        "574210a1adaab8dee563f7a30f90b844285543f3",
        "PSM is by Xu, Li, Wu, Yu and Gao (IJCAI, 2017), who state no licence and ask to be cited.",
    ),
}


def download(release: Release, checksums: Mapping[str, str], folder: Path) -> None:
    """Fetches the files that `folder` lacks. One that differs from its checksum may be the user's, and is refused."""
    wanted = {name: digest for name, digest in checksums.items() if not _intact(folder / name, digest)}
    if not wanted:
        return
    check_outputs(folder, wanted, "--workdir")
    err.print(f"Downloading into {folder}. {release.terms}")
    try:
        with tempfile.TemporaryDirectory() as aside:
            archive = _fetch(release.archive(os.environ.get(MIRROR) or HOST), Path(aside), release.name)
            files = _unpack(archive, wanted)
    except UserError as error:
        raise UserError(
            f"Cannot download {release.name}: {error}. Run the same command again. Or fetch {release.archive(HOST)} "
            "on any machine, unpack it, and give that folder as --data."
        ) from error
    write_outputs(folder, files, "--workdir")


def _intact(path: Path, digest: str) -> bool:
    return path.is_file() and file_digest(path) == digest


def _fetch(url: str, folder: Path, name: str) -> Path:
    """urllib3 waits for a busy server, as long as that asks. Pooch begins a broken transfer again."""
    import pooch
    import requests
    import urllib3

    host = urllib3.util.parse_url(url).host  # the rest may hold a mirror's password
    retry = urllib3.Retry(
        5, connect=0, status_forcelist=BUSY, backoff_factor=BACKOFF_SECONDS, retry_after_max=120, raise_on_status=False
    )

    def transfer(url: str, file: str, _: object) -> None:
        try:
            response = session.get(url, stream=True, timeout=TIMEOUT_SECONDS)
        except requests.RequestException as error:
            raise UserError(f"no answer from {host}") from error
        if not response.ok:
            raise UserError(f"{host} answers {response.status_code} {response.reason}")
        size = int(response.headers.get("Content-Length", 0))  # GitHub often packs as it sends, and gives none
        with response, Path(file).open("wb") as output, progress(f"Downloading {name}", size or 1) as advance:
            for chunk in response.iter_content(1 << 16):
                output.write(chunk)
                advance(len(chunk) if size else 0)
            advance(0 if size else 1)

    pooch.get_logger().setLevel("WARNING")
    store = pooch.Pooch(folder, "", registry={"archive": None}, urls={"archive": url}, retry_if_failed=2)
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        try:
            return Path(store.fetch("archive", downloader=transfer))
        except requests.RequestException as error:
            raise UserError(f"the transfer from {host} keeps breaking off") from error


def _unpack(archive: Path, checksums: Mapping[str, str]) -> dict[str, bytes]:
    """The files are checked, and not the archive, whose bytes GitHub does not promise to keep."""
    files = {}
    try:
        with zipfile.ZipFile(archive) as opened:
            members = {member.partition("/")[2]: member for member in opened.namelist()}  # all lie in one folder
            for name, digest in checksums.items():
                if name not in members:
                    raise UserError(f"the archive lacks {name}")
                files[name] = opened.read(members[name])
                if hashlib.sha256(files[name]).hexdigest() != digest:
                    raise UserError(f"{name} does not match its checksum")
    except (zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"what arrived is not a sound archive ({error})") from error
    return files
