"""Checks a pack in one pass, and names the first line that is wrong."""

import codecs
import hashlib
from bisect import bisect_right
from contextlib import suppress
from functools import partial
from typing import IO, assert_never

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from plangate.audit.evidence import pack
from plangate.audit.evidence.approval import PlanLog
from plangate.audit.evidence.evaluation import PackValues
from plangate.audit.evidence.pack import Unproven, require
from plangate.audit.evidence.replay import Replay
from plangate.audit.evidence.routine import RoutineLog
from plangate.audit.evidence.tombstone import read_tombstone
from plangate.common.jsontext import decode, same
from plangate.common.wording import listed
from plangate.plans.core.records import Authorized
from plangate.runs.core.batches import Batch, BrokenLog, Head, Row, decode_batch, sealed_message
from plangate.runs.core.events import RunStarted
from plangate.runs.core.preview.recheck import recheck
from plangate.runs.core.preview.shown import Shown
from plangate.runs.core.program import Program

_LONGEST_HEADER = 4096


def verify(file: IO[bytes], key: Ed25519PublicKey) -> "Verifier":
    """Raises Unproven. `file` must be seekable."""
    verifier = Verifier(file, key)
    verifier.check()
    return verifier


def read_key(pem: bytes) -> Ed25519PublicKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(key := load_pem_public_key(pem.removeprefix(codecs.BOM_UTF8)), Ed25519PublicKey):
            return key
    raise Unproven("The key file holds no Ed25519 public key. Give what `plangate public-key` prints, in UTF-8.")


def _without_line_end(line: bytes) -> bytes:
    """JSON holds no raw line ending, so a pack means the same after git or an editor has changed them."""
    return line.rstrip(b"\r\n")


class Verifier:
    """Once `check` has passed, its attributes say what the pack proves."""

    def __init__(self, file: IO[bytes], key: Ed25519PublicKey) -> None:
        self._file, self._key = file, key
        first = _without_line_end(file.readline(_LONGEST_HEADER)).removeprefix(codecs.BOM_UTF8)
        self.header = _header(first, key)
        self.log, self.head = PlanLog(self.header.plan), Head()
        self.routine = RoutineLog()
        self.replay: Replay | None = None
        self.is_sealed = False
        self.unchecked_in_preview: list[str] = []
        """The nodes of the latest preview whose shown values were taken on trust."""
        self._hash_of_lines, self._pack_values = hashlib.sha256(first + b"\n"), PackValues()
        self._batch_offsets: list[tuple[int, int]] = []
        """For each batch, its `seq` and where its line begins in the file."""
        self._place = ""
        """What the line that is being checked holds, for an error's message."""

    def check(self) -> None:
        number, has_ended = 1, False
        for number, raw in enumerate(self._file, 2):
            self._place = ""
            text = _without_line_end(raw)
            try:
                if has_ended:
                    require(not text, "it comes after the pack's signature")
                    continue
                has_ended = self._check_line(_read(text, is_last=not raw.endswith(b"\n")), len(raw))
            except Exception as error:  # forged text can break any of the parsers and folds that it reaches
                cause = error if isinstance(error, Unproven | BrokenLog) else f"it can't be followed ({error!r})"
                raise Unproven(f"Line {number:,}{self._place} is wrong: {cause}.") from error
            self._hash_of_lines.update(text + b"\n")
        require(has_ended, f"The pack is cut short: it stops after line {number:,}, before its signature.")

    def _check_line(self, line: pack.Line, length: int) -> bool:
        """Gives whether it is the pack's last line. `length` is its size in the file."""
        self.log.check_turn(line)
        require(not self.is_sealed or isinstance(line, pack.End), "it comes after the run's seal")
        match line:
            case pack.Header():
                raise Unproven("a pack has one header")
            case pack.RecordLine():
                self._place = f" (record {self.log.length + 1:,} of the plan's log)"
                require(not self.replay, "a plan does not change once it has a run")
                self.log.add(line)
                if isinstance(self.log.approval, Authorized):
                    self.routine.check(self.log, self.log.approval)
            case pack.RoutineLine():
                self._place = " (the routine's log)"
                require(not self.log.length, "it comes after the plan's own log has begun")
                self.routine.add(line.line)
            case pack.RoutineTombstoneLine():
                self._place = " (the routine's tombstone)"
                require(not self.log.length, "it comes after the plan's own log has begun")
                self.routine.tombstone = read_tombstone(line.text, self._key)
            case pack.FrozenLine():
                self._place = " (the frozen text)"
                self.log.add_text(line.text)
            case pack.PreviewLine():
                self._place = " (a preview)"
                self.log.add_preview(line.text)
                self._check_preview()
            case pack.ValueLine():
                self._place = " (a large value)"
                _content(line, line.sha256)
                self._pack_values.readers[line.sha256] = partial(
                    self._value_at, self._file.tell() - length, line.sha256
                )
            case pack.BatchLine():
                self._batch_offsets.append((line.seq, self._file.tell() - length))
                self._batch(line)
            case pack.Seal():
                self._place = " (the run's seal)"
                cause = "the run's history was cut short or rewritten after it stopped, or its seal was changed"
                require(self._is_signed(line.signature, sealed_message(self.head.hash)), cause)
                self.is_sealed = True
            case pack.End():
                self._end(line)
            case _:
                assert_never(line)
        return isinstance(line, pack.End)

    def _check_preview(self) -> None:
        assert self.log.preview
        wrong, self.unchecked_in_preview = recheck(self.log.preview, Program(self.log.frozen))
        require(not wrong, f"the plan and its look-ups do not lead to the calls that it shows for {listed(wrong)}")

    def _batch(self, line: pack.BatchLine) -> None:
        self._place = f" (batch {self.head.batch + 1:,})"
        batch, self.head = self.head.read(Row(line.seq, line.text, line.hash))
        require(batch.format <= self.header.format, "it is in a newer format than line 1 says")
        if not self.replay:
            log, started = self.log, batch.events[0]
            assert isinstance(started, RunStarted)
            require(log.approval, "the run began without an approval")
            approved = (log.digest, log.head, log.created.nonce)
            require((started.digest, started.approval, started.seed) == approved, "it follows from another approval")
            assert log.approval
            require(not log.frozen.document.routine, "a routine never runs itself")
            values = decode(started.input)
            if isinstance(log.approval, Authorized):
                require(started.by == log.approval.by, "someone else than its caller started it")
                require(same(values | log.approval.input, values), "its input is not what its caller gave")
            fixed = self.routine.fixed_input if log.frozen.routine else log.approval.input
            require(same(values | fixed, values), "its input is not what the approver fixed")
            require(started.preview == log.preview_id, "it is held to another preview than the approved one")
            program = Program(log.frozen)
            # Release 0.1.0 had no previews, and its own idea of which arguments need a guard.
            shown = Shown(log.preview, program) if batch.format > 1 or log.preview else None
            self.replay = Replay(program, self._pack_values, self._batch_with, log.authors, shown)
        seq = batch.seq
        try:
            for seq, event in self.replay.state.events_of(batch):  # noqa: B007
                self.replay.follow(event)
        except Exception:
            self._place = f" (batch {batch.batch:,}, event {seq:,})"
            raise
        self.replay.end_batch()

    def _end(self, line: pack.End) -> None:
        self._place = " (the pack's end)"
        if self.replay:
            self.replay.shown_calls.check_open_lists()
        header, outcome = self.header, self.replay.state.outcome if self.replay else None
        require(self.log.length and self.log.head == header.head, "the plan's log ends elsewhere than line 1 says")
        require(header.has_run == bool(self.replay), "line 1 and the pack's events differ on whether there is a run")
        require(header.outcome == outcome, f"by line 1 the run is {header.outcome}, and by its events {outcome}")
        require(self.is_sealed or outcome in (None, "running"), "the run has stopped, and its seal is missing")
        cause = "the signature does not fit, so this line or line 1 was changed, or a line was added or removed"
        message = pack.signed_message(self._hash_of_lines.hexdigest(), header.format)
        require(self._is_signed(line.signature, message), cause)

    def _is_signed(self, signature: str, message: bytes) -> bool:
        with suppress(InvalidSignature, ValueError):
            self._key.verify(signed := bytes.fromhex(signature), message)
            return signed.hex() == signature
        return False

    def _value_at(self, offset: int, sha256: str) -> bytes:
        return _content(msgspec.json.decode(self._line_at(offset), type=pack.ValueLine), sha256)

    def _batch_with(self, seq: int) -> Batch:
        _, offset = self._batch_offsets[bisect_right(self._batch_offsets, seq, key=lambda entry: entry[0]) - 1]
        return decode_batch(msgspec.json.decode(self._line_at(offset), type=pack.BatchLine).text.encode())

    def _line_at(self, offset: int) -> bytes:
        here = self._file.tell()
        self._file.seek(offset)
        line = self._file.readline()
        self._file.seek(here)
        return line


def _content(line: pack.ValueLine, sha256: str) -> bytes:
    content = line.text.encode()
    require(hashlib.sha256(content).hexdigest() == sha256, "the value does not match its hash")
    return content


def _read(text: bytes, is_last: bool) -> pack.Line:
    try:
        return pack.read_line(text)
    except ValueError as error:
        raise Unproven("the pack is cut short here" if is_last else f"it is no line of a pack ({error})") from None


def _header(text: bytes, key: Ed25519PublicKey) -> pack.Header:
    is_wide = text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    require(not is_wide, "The file is in UTF-16, and a pack is in UTF-8. Save it as UTF-8, or export it again.")
    try:
        fields = decode(text)
        if fields["type"] == pack.Header.__struct_config__.tag and fields["format"] not in pack.READABLE_FORMATS:
            raise Unproven("Line 1 names another format than 1 or 2. A newer Plangate may be able to read it.")
        header = msgspec.json.decode(text, type=pack.Header)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise Unproven("Line 1 is not the header of an evidence pack. Give what `plangate export` wrote.") from None
    require(header.key == pack.key_name(key), "Line 1 names another key: the pack is not from this key's install.")
    return header
