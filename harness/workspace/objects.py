"""Writes and reads blobs as git's loose objects, since git would have to be started for every read."""

import hashlib
import io
import uuid
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_CHUNK_BYTES = 2**20
_HEADER = b"blob %d\0"


def blob_id(content: bytes) -> str:
    return hashlib.sha1(_HEADER % len(content) + content, usedforsecurity=False).hexdigest()


@dataclass(frozen=True)
class Blobs:
    """Those of one git folder. Nothing may move them into a pack."""

    objects: Path

    def add(self, content: bytes) -> str:
        return self.add_from(io.BytesIO(content), len(content))

    def add_from(self, source: BinaryIO, size: int) -> str:
        """Gives the id of the source's first bytes. Raises EOFError if it has fewer."""
        digest, deflate = hashlib.sha1(usedforsecurity=False), zlib.compressobj(0)
        chunk, draft = _HEADER % size, self.objects / f"tmp_{uuid.uuid4().hex}"
        with draft.open("wb") as file:
            while chunk:
                digest.update(chunk)
                file.write(deflate.compress(chunk))
                size -= len(chunk := source.read(min(size, _CHUNK_BYTES)))
            file.write(deflate.flush())
        if size:
            draft.unlink()
            raise EOFError
        (place := self._place(blob := digest.hexdigest())).parent.mkdir(exist_ok=True)
        draft.rename(place)
        return blob

    def read(self, blob: str) -> bytes:
        return zlib.decompress(self._place(blob).read_bytes()).partition(b"\0")[2]

    def _place(self, blob: str) -> Path:
        return self.objects / f"{blob[:2]}/{blob[2:]}"
