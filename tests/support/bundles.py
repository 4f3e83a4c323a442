"""Opens a bundle, and zips it again with changes."""

import hashlib
import io
import zipfile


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
