"""Fit a model in a folder, honour requests to be forgotten, and verify that they were."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace as changed
from pathlib import Path
from typing import Any

from unlearnkit._core.checks import SEED, Range, check_choice, check_flag
from unlearnkit._core.checksums import checksum
from unlearnkit._core.files import check_outputs
from unlearnkit._core.text import counted, tidy
from unlearnkit.cd.exam import Exam, Ids, as_ids
from unlearnkit.cd.models.bank import Bank
from unlearnkit.cd.models.tally import Tally
from unlearnkit.cd.reading.files import Table, expanded
from unlearnkit.cd.register import contents, models, report
from unlearnkit.cd.register.contents import (
    CSV,
    KEY,
    LEDGER,
    MODEL,
    RECORD,
    REPORT,
    Contents,
    holding,
)
from unlearnkit.cd.register.exports import receive, screen
from unlearnkit.cd.register.ledger import Ledger
from unlearnkit.cd.register.marks import id_mark
from unlearnkit.cd.register.record import Entry, Record, VerificationError
from unlearnkit.cd.register.serving import retrained, serve
from unlearnkit.cd.register.spreadsheets import shares_as_csv
from unlearnkit.cd.register.updating import check_size, update
from unlearnkit.cd.spellings import some

ARCHITECTURES = ("tally", "privacycd", "neuralcdm", "kancd", "kscd")
_UPGRADED = (
    "The folder now has format 2, and each earlier request has a new receipt. File its reports "
    "again, and destroy the old copies: their receipts could confirm a guess at a leaver's answers."
)


@dataclass(frozen=True)
class Outcome:
    """What a :class:`Register` did. Printing it gives the ``lines``.

    Attributes:
        lines: What was read, done and checked. They name no student.
        entry: The record's last entry. Its ``hash`` is the receipt.
    """

    lines: tuple[str, ...]
    entry: Entry

    def __str__(self) -> str:
        return "\n".join(self.lines)


class Register:
    """A model's folder, which remembers who has left. :ref:`One page <register>` describes it.

    Each method takes an export and a Q-matrix as :func:`read` does, with its keywords. The folder
    keeps those of :meth:`fit`, so they need to be given only once. A refusal has changed nothing.

    Args:
        folder: It is made by the first :meth:`fit`.
        key: Where the secret key is kept, if not in the folder.
    """

    def __init__(self, folder: str | Path, key: str | Path | None = None) -> None:
        self.folder = Path(folder).expanduser()
        self._key = Path(key).expanduser() if key else self.folder / KEY

    def fit(
        self,
        responses: Table,
        q_matrix: Table | None = None,
        *,
        architecture: str | None = None,
        seed: int | None = None,
        replace: bool = False,
        large: bool = False,
        different: Ids = (),
        **options: Any,
    ) -> Outcome:
        """Make the model, or bring it up to date. It is a ``"tally"`` unless another is named.

        An export that would lose students or change answers is refused, unless ``replace`` is true.
        ``different`` has the ids of newcomers who resemble a leaver, and are other people.
        ``large`` lifts the :ref:`limits <register-limits>` that keep it within 3 GB.
        """
        check_choice("architecture", architecture or "tally", ARCHITECTURES)
        SEED.check("seed", seed or 0)
        check_flag("replace", replace)
        learner = {"architecture": architecture, "seed": seed}
        learner = {name: value for name, value in learner.items() if value is not None}
        self._check_inputs(responses, q_matrix)
        with self._opened(may_start=True) as old:
            arrival = receive(old.record, responses, q_matrix, options)
            if not large:
                check_size(arrival.export)
            new, facts = update(old, arrival, learner, may_lose=replace, different=_ids(different))
            lines, was = arrival.lines, old.record
            repairs = contents.altered(self.folder, was)
            if facts["leavers"] or _state(new) != (was.files.get(MODEL), was.settings, was.roster):
                new = self._write(new, facts)
                size = counted(len(new.model.students), "student")
                changes = f": {facts['joined']:,} joined, and {facts['dropped']:,} were dropped"
                size += changes if was.entries else ""
                lines.append(f"Wrote {self.folder / MODEL}, with {size}.")
            else:
                if repairs or LEDGER not in was.files:
                    new = self._write(new, None)
                lines.append("The model was up to date.")
        if repairs:
            lines.append(f"Made again, since they were missing or altered: {', '.join(repairs)}.")
        return _outcome(lines, was, new.record)

    def forget(
        self,
        responses: Table,
        q_matrix: Table | None = None,
        *,
        students: Ids | Path,
        reference: str = "",
        different: Ids = (),
        model: Any = None,
        settings: Any = None,
        seed: int = 0,
        **options: Any,
    ) -> Outcome:
        """Remove students for good, add the request to the record, and write its report.

        Args:
            students: Their ids, or the ``Path`` of a text file that lists them.
            reference: Your own name for the request. It stays on record, so it must name nobody.
            different: The ids of the model's students who resemble a leaver, and are other people.
            model: A trained model to start a new folder from, in place of :meth:`fit`.
            settings: With ``seed``, how that model was trained, if it does not say so itself.
        """
        Range(0, 200).check("The reference's length", len(reference))
        self._check_inputs(responses, q_matrix, students if isinstance(students, Path) else None)
        with self._opened(may_start=model is not None) as old:
            if model is not None and old.record.entries:
                raise ValueError(f"{self.folder} has a model already. Leave yours out.")
            arrival = receive(old.record, responses, q_matrix, options)
            if model is not None:
                first = {"reading": arrival.options, **models.settings_of(model, settings, seed)}
                first["student_column"] = arrival.export.exam.student_column
                old = Contents(changed(old.record, settings=old.record.settings | first), model)
            elif old.model is None:
                raise VerificationError(
                    f"{self.folder / MODEL} is missing. Restore it, or run fit."
                )
            texts = {"reference": reference, "folder": self.folder.resolve().name}
            record = self._write(*serve(old, arrival, students, texts, _ids(different))).record
        lines = [*arrival.lines, *report.brief(record.entries[-1], self.folder / REPORT)]
        return _outcome(lines, old.record, record)

    def verify(
        self,
        responses: Table,
        q_matrix: Table | None = None,
        *,
        receipt: str | None = None,
        **options: Any,
    ) -> Outcome:
        """Check the record, each file, and that the model is the one that its answers give.

        The export may be newer than the model. Only the part that the model learned is checked.

        An older copy of the whole folder is consistent too. To tell it from today's, give the
        ``receipt`` of the last request, from a report that was filed elsewhere.

        Raises:
            VerificationError: Something does not hold.
        """
        with self._opened() as old:
            record, model, _ = old
            if receipt is not None:
                _check_receipt(record, receipt.strip())
            checked = self._check_files(record, model, _paths(responses, q_matrix, self._key))
            if record.leavers.having(id_mark(record.key, one) for one in model.students):
                raise VerificationError("The model lists a student who has left. Fit it again.")
            contents.check_unnamed(record, model)
            arrival = receive(record, responses, q_matrix, options)
            data = arrival.export.exam.without(screen(arrival, set(model.students), ()).leavers)
            learned = _check_model(old, data)
        lines = arrival.lines
        students, answers = len(data.students) - len(model.students), len(data) - len(learned)
        if students or answers:
            lines.append(
                f"The export is newer than the model, by {counted(students, 'student')} and "
                f"{counted(answers, 'answer')}. Those were not checked, and wait for the next fit."
            )
        lines += [
            f"The record's chain holds, with {counted(len(record.requests), 'request')}.",
            checked,
            "Verified: training on the remaining answers gives this model, byte for byte.",
        ]
        return Outcome(tuple(lines), record.entries[-1])

    def _check_files(self, record: Record, model: Any, inputs: list[Path]) -> str:
        """Raise unless each file is the one on record, and say what was checked."""
        if altered := contents.altered(self.folder, record):
            raise VerificationError(
                f"These files are missing, or are not those on record: {some(altered)}. Run fit, "
                "which makes them again."
            )
        if strays := contents.strays(self.folder, record, inputs):
            raise VerificationError(
                f"These files are not on record, and may hold a leaver: {some(strays)}. Delete "
                "them, or move them out of the folder."
            )
        if record.old_receipts:
            file, table = self.folder / CSV, shares_as_csv(contents.diagnoses(model))
            if not file.is_file() or {*file.read_bytes().splitlines()} != {*table.splitlines()}:
                raise VerificationError(
                    f"{file} is not the model's. Run fit, which makes it again."
                )
            return (
                "The folder has format 1: its reports and workbook cannot be checked, and its "
                "record can confirm a guess at a leaver's answers. Run fit, which mends both."
            )
        return "The folder's files are those on record, and name no leaver."

    def _check_inputs(self, *inputs: Table | None) -> None:
        paths = _paths(*inputs)
        if self.folder.is_dir() and any(p.is_dir() and p.samefile(self.folder) for p in paths):
            raise ValueError(f"{self.folder} cannot hold both the exports and the model.")
        outputs = [self.folder / name for name in contents.NAMES if name != KEY]
        check_outputs([*outputs, self._key], paths)

    @contextmanager
    def _opened(self, *, may_start: bool = False) -> Iterator[Contents]:
        """Hold the folder, and give its checked contents."""
        if not (may_start or any((self.folder / n).exists() for n in (".lock", RECORD, MODEL))):
            raise FileNotFoundError(f"There is no model in {self.folder}. Make one with fit.")
        with holding(self.folder):
            if (self.folder / RECORD).exists():
                yield self._read()
            elif may_start and not any((self.folder / name).exists() for name in contents.NAMES):
                yield Contents(Record(self._secret()))
            else:
                raise VerificationError(
                    f"{self.folder} has no {RECORD}, which says who has left. Restore it, or use "
                    "an empty folder."
                )

    def _read(self) -> Contents:
        if not self._key.is_file():
            raise VerificationError(f"There is no key at {self._key}. Say where it is kept.")
        record, file = Record.open(self.folder / RECORD, self._secret()), self.folder / MODEL
        if not file.exists():
            return Contents(record)
        if not contents.is_on_record(self.folder, record, MODEL):
            raise VerificationError(
                f"{file} is not the model on record: one of the two was replaced. Restore it. If "
                "the record is sure to be the latest, you may delete the model and fit again."
            )
        model = models.load(file, record.settings)
        if not contents.is_on_record(self.folder, record, LEDGER):
            return Contents(record, model)
        return Contents(record, model, Ledger.load(self.folder / LEDGER, model))

    def _secret(self) -> bytes:
        key = self._key.read_bytes().strip() if self._key.exists() else secrets.token_hex().encode()
        if len(key) < 32:
            raise VerificationError(f"{self._key} is no key. Restore it, or name another file.")
        return key

    def _write(self, new: Contents, facts: Any) -> Contents:
        """Save the contents, with an entry of these facts if there are any."""
        record = new.record
        if facts:
            record = record.added(**facts, students=len(new.model.students))
        new = new._replace(record=record.scrubbed())
        contents.write(self.folder, new, self._key)
        return new


def _paths(*inputs: Table | None) -> list[Path]:
    return [expanded(each) for each in inputs if isinstance(each, str | Path)]


def _ids(ids: Ids) -> set[str]:
    return set(map(tidy, as_ids(ids)))


def _state(new: Contents) -> tuple[Any, ...]:
    hashed = checksum(models.as_bytes(new.model))
    return hashed, new.record.scrubbed().settings, new.record.roster


def _outcome(lines: list[str], was: Record, now: Record) -> Outcome:
    upgraded = [_UPGRADED] if was.old_receipts and was.requests else []
    return Outcome((*upgraded, *lines), now.entries[-1])


def _check_receipt(record: Record, receipt: str) -> None:
    if receipt not in (*record.old_receipts, *(entry["hash"] for entry in record.entries)):
        upgraded = any("first_format" in entry for entry in record.requests)
        hint = " Receipts of format 1 no longer count: take the new one from the request's report."
        raise VerificationError(
            "The record has no entry with this receipt. If it was copied rightly, this is another "
            f"folder, or an older copy: make the missing requests again.{hint if upgraded else ''}"
        )


def _check_model(old: Contents, data: Exam) -> Exam:
    """The part of the data that the model learned, if training on that gives the model."""
    model, cause = old.model, "their answers or the skills differ"
    if absent := set(model.students).difference(data.students):
        cause = f"{len(absent):,} of its students are not in the export"
    else:
        learned = data.among(model.students, model.items)
        learned = old.ledger.known_part(learned) if old.ledger else learned
        with suppress(ValueError):
            same_skills = Bank.of(learned.trimmed()).pairs() == model.bank.pairs()
            if same_skills and models.same(model, retrained(old, learned, [])):
                return learned
        cause += "" if isinstance(model, Tally) else ", or the machine or torch's version does"
    raise VerificationError(
        f"The model is not the one that these students give: {cause}. Give an export with the "
        "answers that it learned, or bring it up to date with fit."
    )
