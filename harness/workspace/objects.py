"""Writes blobs in git's own formats (see gitformat-pack). Git takes several times as long over a checkout's files."""

import hashlib
import itertools
import struct
import uuid
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

_CHUNK_BYTES = 2**20
_HEADER = struct.Struct(">4sII")
_BLOB_TYPE = 3
_MORE_FOLLOWS = 0x80
_LARGE_OFFSET = 2**31


def blob_id(content: bytes) -> str:
    return _sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


def write_blob(objects: Path, content: bytes) -> str:
    """As a file of its own, which suits a lone blob."""
    blob = blob_id(content)
    (folder := objects / blob[:2]).mkdir(exist_ok=True)
    draft = objects / f"tmp_{uuid.uuid4().hex}"
    draft.write_bytes(zlib.compress(b"blob %d\0%b" % (len(content), content), 0))
    draft.rename(folder / blob[2:])
    return blob


class _Place(NamedTuple):
    offset: int
    checksum: int


class PackWriter:
    def __init__(self, file: BinaryIO, known: set[str]) -> None:
        self._file, self._known = file, known
        self.places: dict[str, _Place] = {}

    def add(self, source: BinaryIO, size: int) -> str:
        """Gives the id of the source's first bytes. Raises EOFError if it has fewer."""
        offset, digest, deflate = self._file.tell(), _sha1(b"blob %d\0" % size), zlib.compressobj(0)
        checksum = self._write(_entry_header(size), 0)
        while size and (chunk := source.read(min(size, _CHUNK_BYTES))):
            size -= len(chunk)
            digest.update(chunk)
            checksum = self._write(deflate.compress(chunk), checksum)
        checksum = self._write(deflate.flush(), checksum)
        if size or (blob := digest.hexdigest()) in self._known or blob in self.places:
            self._file.seek(offset)
        else:
            self.places[blob] = _Place(offset, checksum)
        if size:
            raise EOFError
        return blob

    def finish(self) -> bytes:
        """Completes the pack, and gives its index."""
        self._file.truncate()
        self._file.seek(0)
        self._file.write(_HEADER.pack(b"PACK", 2, len(self.places)))
        self._file.seek(0)
        digest = _sha1(b"")
        while chunk := self._file.read(_CHUNK_BYTES):
            digest.update(chunk)
        self._file.write(digest.digest())
        index = b"".join([*_index_tables(self.places), digest.digest()])
        return index + _sha1(index).digest()

    def _write(self, data: bytes, checksum: int) -> int:
        self._file.write(data)
        return zlib.crc32(data, checksum)


@contextmanager
def new_pack(objects: Path, known: set[str]) -> Iterator[PackWriter]:
    """`known` are the blobs that are there already. They are left out, and the new ones join them."""
    stem = objects / "pack" / f"pack-{uuid.uuid4().hex}"
    pack, draft = stem.with_suffix(".pack"), stem.with_suffix(".draft")
    try:
        with pack.open("w+b") as file:
            file.seek(_HEADER.size)
            yield (writer := PackWriter(file, known))
            index = writer.finish()
        if writer.places:
            draft.write_bytes(index)
            draft.rename(stem.with_suffix(".idx"))  # From here on git sees the pack.
            known.update(writer.places)
    finally:
        if not stem.with_suffix(".idx").exists():
            pack.unlink(missing_ok=True)


def _entry_header(size: int) -> bytes:
    """The type and the size's lowest four bits, and then seven more bits a byte."""
    header, size = [_BLOB_TYPE << 4 | size & 0xF], size >> 4
    while size:
        header[-1] |= _MORE_FOLLOWS
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header)


def _index_tables(places: dict[str, _Place]) -> Iterator[bytes]:
    blobs, large = sorted(places), list[int]()
    by_first_byte = Counter(int(blob[:2], 16) for blob in blobs)
    yield struct.pack(">4sI256I", b"\xfftOc", 2, *itertools.accumulate(by_first_byte[byte] for byte in range(256)))
    yield bytes.fromhex("".join(blobs))
    yield from (struct.pack(">I", places[blob].checksum) for blob in blobs)
    for offset in (places[blob].offset for blob in blobs):
        yield struct.pack(">I", offset if offset < _LARGE_OFFSET else 2**31 + len(large))
        if offset >= _LARGE_OFFSET:
            large.append(offset)
    yield from (struct.pack(">Q", offset) for offset in large)


def _sha1(start: bytes) -> "hashlib._Hash":
    return hashlib.sha1(start, usedforsecurity=False)
