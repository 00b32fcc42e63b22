"""The ``unlearnkit`` command's arguments. Nothing heavy is imported until they are read."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from unlearnkit import __version__

BAD_INPUT, INTERRUPTED = 2, 130
_READING: dict[str, dict[str, Any]] = {  # the keywords of cd.read
    "student": {"metavar": "COLUMN", "help": "the column of ids, if its heading is unusual"},
    "item": {"metavar": "COLUMN", "help": "likewise for the items, with a row for each answer"},
    "score": {"metavar": "COLUMN", "help": "likewise for the scores"},
    "skill": {"metavar": "COLUMN", "help": "likewise for the skills"},
    "max_score": {"type": float, "metavar": "N", "help": "the most points, where none is stated"},
    "duplicates": {
        "metavar": "RULE",
        "help": "of repeated answers: first, last, best, mean or all",
    },
    "missing": {
        "nargs": "*",
        "action": "extend",
        "metavar": "CODE",
        "help": "these mean unanswered",
    },
    "ignore": {
        "nargs": "*",
        "action": "extend",
        "metavar": "NAME",
        "help": "columns or rows to skip",
    },
    "sheet": {"help": "the export's sheet, in a workbook with several"},
    "q_sheet": {"help": "likewise for the skills"},
    "threshold": {"type": float, "help": "the least share that counts as right (default: 0.5)"},
    "encoding": {"help": "of a text file that is not Unicode, such as gbk"},
    "clip": {
        "action": argparse.BooleanOptionalAction,
        "help": "count extra credit as full marks, and a penalty as none",
    },
}
_KEYWORD = re.compile(rf'\b({"|".join(_READING)})=(?:"(\w+)"|True)?')


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # the others reserve gigabytes
    given = vars(_parser().parse_args(arguments))
    name, home = given.pop("name").replace("-", "_"), given.pop("home", "edge")

    def say(kind: str, message: object) -> None:
        text = str(message) if home == "edge" else _KEYWORD.sub(_as_flag, str(message))
        print(f"{kind}: {text}", file=sys.stderr)

    try:
        command = getattr(import_module(f"unlearnkit.{home}.commands"), name)
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: say("Warning", text)
            code: int = command(**given)
    except (ValueError, TypeError, OSError, ImportError, FloatingPointError) as error:
        say("unlearnkit", error)
        return BAD_INPUT
    except MemoryError:
        say("unlearnkit", "The memory ran out. Close other programs, or divide the input.")
        return BAD_INPUT
    except KeyboardInterrupt:
        print("unlearnkit: interrupted. No file was left half-written.", file=sys.stderr)
        return INTERRUPTED
    return code


def _as_flag(keyword: re.Match[str]) -> str:
    return f"--{keyword[1].replace('_', '-')} {keyword[2] or ''}".strip()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "unlearnkit", description="Make a model forget students, or a class of images."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="name", required=True, metavar="COMMAND")

    def command(name: str, summary: str, more: str) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}. {more}"
        return commands.add_parser(name, help=summary, description=description)

    _add_students(command)
    forget = command(
        "forget-class",
        "forget a class, given a folder of its pictures",
        "The new model is of the same kind as the old. By default its last blocks are regrown "
        "without the class, and then attacked. Exit codes: 0 done, 2 bad input, 3 not forgotten, "
        "4 too much damage. A model is written only with 0.",
    )
    pictures = command(
        "pictures",
        "write some of a data set's pictures to a folder",
        "Without --label, each class gets a subfolder, as --others wants them.",
    )
    export = command(
        "export", "write a model as ONNX", "The file is run first, beside the model itself."
    )
    measure = command(
        "measure",
        "measure any command's time, memory and energy",
        "Each run is a fresh process. Put -- before the command.",
    )
    energy = command(
        "energy", "add energy to a report, from a meter's log", "The two clocks must agree."
    )

    kinds = "a saved model, resnet20-cifar10, resnet20-cifar100, a Hugging Face folder or name"
    forget.add_argument("model", metavar="MODEL", help=f"{kinds}, or an .onnx file")
    forget.add_argument("--out", type=Path, required=True, help="the file or folder to write")
    export.add_argument("model", metavar="MODEL", help=kinds)
    export.add_argument("--out", type=Path, required=True, help="the .onnx file to write")
    forget.add_argument("images", metavar="IMAGES", type=Path, help="a folder of its pictures")
    forget.add_argument("--label", required=True, help="the class, by its name or index")
    forget.add_argument(
        "--method",
        default="regrow",
        help="regrow (the default); mask or clue-dependable, which serve any model and only hide "
        "the class; or one to study, such as clue-text, clue-listing, clue-code or bs",
    )
    forget.add_argument("--learning-rate", type=float, help="in place of the method's own")
    forget.add_argument("--epochs", type=int, help="in place of the method's own")
    forget.add_argument("--steps", type=int, help="likewise, for regrow")
    forget.add_argument("--seed", type=int, default=0, help="decides the noise (default: 0)")
    forget.add_argument(
        "--skip-damaged", action="store_true", help="name unreadable pictures, and go on"
    )
    forget.add_argument(
        "--others",
        type=Path,
        metavar="FOLDER",
        help="pictures of the other classes, to learn and test on",
    )
    forget.add_argument(
        "--max-damage",
        type=float,
        default=5.0,
        metavar="POINTS",
        help="the most accuracy that the other classes may lose (default: 5)",
    )
    stated = forget.add_argument_group("what an ONNX or Hugging Face model does not state")
    stated.add_argument("--classes", type=Path, metavar="FILE", help="a class's name on each line")
    stated.add_argument("--size", type=int, nargs="+", help="a side, or a height and a width")
    for name, role in (("--mean", "subtracted from pixels in [0, 1]"), ("--std", "divides them")):
        stated.add_argument(name, type=float, nargs="+", help=f"{role}: one number, or three")
    pictures.add_argument("dataset", metavar="DATA", help="cifar10, cifar100 or digits")
    pictures.add_argument("folder", metavar="FOLDER", type=Path, help="a new folder")
    pictures.add_argument("--label", help="only this class, by its name or index")
    pictures.add_argument("--count", type=int, default=256, help="at most so many (default: 256)")
    pictures.add_argument("--test", action="store_true", help="from the test split")
    export.add_argument(
        "--int8", type=Path, metavar="IMAGES", help="quantise, with ranges from these pictures"
    )
    measure.add_argument("command", metavar="COMMAND", nargs="+", help="a program and its words")
    measure.add_argument("--runs", type=int, default=5, help="how many times (default: 5)")
    energy.add_argument("earlier", metavar="REPORT", type=Path, help="a file that --report wrote")
    energy.add_argument("log", metavar="LOG", type=Path, help="a CSV file of time and watts")
    for each in (forget, measure):
        each.add_argument("--threads", type=int, help="the most threads to compute with")
        each.add_argument(
            "--meter",
            default="auto",
            help="auto (the default), ina219, rapl, none, a hwmon folder, or a growing CSV log",
        )
    for each in (forget, measure, energy):
        each.add_argument("--report", type=Path, help="a JSON file to write")
    return parser


def _add_students(command: Callable[[str, str, str], argparse.ArgumentParser]) -> None:
    fit = command(
        "fit",
        "make a model of students' skills in a folder, or bring it up to date",
        "Those who have asked to be forgotten are left out.",
    )
    forget = command(
        "forget-students",
        "remove students from a folder's model, for good",
        "The request is added to the folder's record, and gets a report.",
    )
    verify = command(
        "verify",
        "check a folder's record, and that its model is what the remaining answers give",
        "Exit codes: 0 all holds, 2 bad input, 3 something does not hold.",
    )
    fit.add_argument(
        "--architecture", help="tally (the default), privacycd, neuralcdm, kancd or kscd"
    )
    fit.add_argument("--seed", type=int, help="for any but a tally (default: 0)")
    fit.add_argument(
        "--replace", action="store_true", help="allow an update that drops or changes answers"
    )
    fit.add_argument("--large", action="store_true", help="lift the limits that keep it in 3 GB")
    for each in (fit, forget):
        each.add_argument(
            "--different",
            nargs="+",
            action="extend",
            default=[],
            metavar="ID",
            help="students who resemble a leaver, and are other people",
        )
    who = forget.add_mutually_exclusive_group(required=True)
    who.add_argument("--ids", nargs="+", action="extend", metavar="ID", help="those to forget")
    who.add_argument("--ids-from", type=Path, metavar="FILE", help="or a file, with one on a line")
    forget.add_argument("--reference", default="", help="your name for the request, such as T-17")
    verify.add_argument("--receipt", help="that of a request which must be on record")
    for each in (fit, forget, verify):
        each.set_defaults(home="cd.register")
        each.add_argument("folder", metavar="FOLDER", type=Path, help="the model's folder")
        each.add_argument("responses", metavar="ANSWERS", help="an export, or a folder of them")
        each.add_argument("q_matrix", metavar="SKILLS", nargs="?", help="each item's skills")
        each.add_argument("--key", type=Path, help="the secret key's file, if not FOLDER/key")
        reading = each.add_argument_group("reading", "The folder remembers those of fit.")
        for name, details in _READING.items():
            reading.add_argument(f"--{name.replace('_', '-')}", **details)
