"""Opens a bundle, and zips it again with changes."""

import hashlib
import io
import zipfile

from trials.core.formats.archives import open_archive
from trials.core.reports.verification import verification_of


def zipped(folder, files, *, rehash=True):
    hashes = (
        f"{hashlib.sha256(text.encode()).hexdigest()}  {name}\n" for name, text in files.items() if name != "SHA256SUMS"
    )
    with zipfile.ZipFile(folder / "bundle.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in (files | {"SHA256SUMS": "".join(hashes)} if rehash else files).items():
            archive.writestr(name, text)
    return folder / "bundle.zip"


def unzipped(response):
    with zipfile.ZipFile(io.BytesIO(b"".join(response.streaming_content))) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def bundle_faults(pilot, folder):
    """What `revbench verify` finds in a closed study's bundle."""
    with open_archive(str(zipped(folder, unzipped(pilot.get("bundle.zip")), rehash=False))) as archive:
        return list(verification_of(archive).faults(pilot.get("").json()["lock_hash"]))
