"""Writes and reads blobs in git's own formats (see gitformat-pack).

Git takes several times as long over a checkout's files, and would be started for every read.
"""

import hashlib
import itertools
import struct
import uuid
import zlib
from collections import Counter
from collections.abc import Container, Iterator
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


class _Place(NamedTuple):
    offset: int
    start: int
    """Of the deflated content, which follows the entry's header."""
    end: int
    checksum: int


class Blobs:
    """Those of one git folder. Nothing else may put blobs into its packs."""

    def __init__(self, objects: Path) -> None:
        self._objects = objects
        self._packed: dict[str, tuple[Path, _Place]] = {}

    def add(self, content: bytes) -> str:
        """As a file of its own, which suits a lone blob."""
        blob = blob_id(content)
        (folder := self._objects / blob[:2]).mkdir(exist_ok=True)
        draft = self._objects / f"tmp_{uuid.uuid4().hex}"
        draft.write_bytes(zlib.compress(b"blob %d\0%b" % (len(content), content), 0))
        draft.rename(folder / blob[2:])
        return blob

    def read(self, blob: str) -> bytes:
        if blob not in self._packed:
            return zlib.decompress((self._objects / blob[:2] / blob[2:]).read_bytes()).partition(b"\0")[2]
        pack, place = self._packed[blob]
        with pack.open("rb") as file:
            file.seek(place.start)
            return zlib.decompress(file.read(place.end - place.start))

    @contextmanager
    def new_pack(self) -> Iterator["PackWriter"]:
        """It leaves out what an earlier pack has."""
        stem = self._objects / "pack" / f"pack-{uuid.uuid4().hex}"
        pack, draft, index = (stem.with_suffix(suffix) for suffix in (".pack", ".draft", ".idx"))
        try:
            with pack.open("w+b") as file:
                yield (writer := PackWriter(file, self._packed))
                content = writer.finish()
            if writer.places:
                draft.write_bytes(content)
                draft.rename(index)  # From here on git sees the pack.
                self._packed.update({blob: (pack, place) for blob, place in writer.places.items()})
        finally:
            if not index.exists():
                pack.unlink(missing_ok=True)


class PackWriter:
    def __init__(self, file: BinaryIO, known: Container[str]) -> None:
        self._file, self._known = file, known
        file.seek(_HEADER.size)
        self.places: dict[str, _Place] = {}

    def add(self, source: BinaryIO, size: int) -> str:
        """Gives the id of the source's first bytes. Raises EOFError if it has fewer."""
        offset, digest, deflate = self._file.tell(), _sha1(b"blob %d\0" % size), zlib.compressobj(0)
        checksum = self._write(header := _entry_header(size), 0)
        while size and (chunk := source.read(min(size, _CHUNK_BYTES))):
            size -= len(chunk)
            digest.update(chunk)
            checksum = self._write(deflate.compress(chunk), checksum)
        checksum = self._write(deflate.flush(), checksum)
        if size or (blob := digest.hexdigest()) in self._known or blob in self.places:
            self._file.seek(offset)
        else:
            self.places[blob] = _Place(offset, offset + len(header), self._file.tell(), checksum)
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
