"""OSIE and PSM from their authors' repositories, file by file, so that a broken download goes on where it stopped."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from fpsp_ray.console import err, progress
from fpsp_ray.errors import UserError
from fpsp_ray.files import file_digest

HOST, MIRROR = "https://raw.githubusercontent.com", "FPSP_DATA_MIRROR"
TIMEOUT_SECONDS = 5, 30  # to connect, and between bytes
CONNECTIONS = 8


@dataclass(frozen=True)
class Release:
    name: str
    repository: str
    commit: str
    terms: str

    def checksums(self) -> dict[str, str]:
        lines = resources.files(__package__).joinpath(f"checksums/{self.name}.sha256").read_text().splitlines()
        return {file: digest for digest, file in map(str.split, lines)}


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
    """Fetches the files that `folder` lacks, or holds damaged."""
    wanted = [name for name, digest in checksums.items() if not _intact(folder / name, digest)]
    if not wanted:
        return
    import pooch
    import requests

    host = os.environ.get(MIRROR, HOST).rstrip("/")
    pooch.get_logger().setLevel("WARNING")
    for parent in {(folder / name).parent for name in wanted}:
        parent.mkdir(parents=True, exist_ok=True)
    store = pooch.Pooch(folder, f"{host}/{release.repository}/{release.commit}/", dict(checksums))
    remedy = (
        f"Run the same command again to go on. Or fetch https://github.com/{release.repository}/archive/"
        f"{release.commit}.zip on any machine, unpack it, and give that folder as --data."
    )

    def fetch(name: str) -> None:
        try:
            store.fetch(name, downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=1 << 16))
        except requests.HTTPError as error:
            raise UserError(f"Cannot download {release.name}: {error}. {remedy}") from error
        except requests.RequestException as error:
            raise UserError(f"Cannot download {release.name}: no answer from {host}. {remedy}") from error
        except ValueError as error:
            raise UserError(f"{name} from {host} does not match its checksum, and was not kept. {remedy}") from error

    fetch(wanted[0])  # alone, so that being offline costs one wait
    err.print(f"Downloading into {folder}. {release.terms}")
    with progress(f"Downloading {release.name}", len(wanted) - 1) as advance, ThreadPoolExecutor(CONNECTIONS) as pool:
        for _ in pool.map(fetch, wanted[1:]):  # an error cancels those not yet begun
            advance(1)


def _intact(path: Path, digest: str) -> bool:
    return path.is_file() and file_digest(path) == digest
