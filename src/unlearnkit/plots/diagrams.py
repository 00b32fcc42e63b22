"""Pictures of ideas. They show no data."""

from collections.abc import Mapping, Sequence

from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from unlearnkit.plots.style import FORGET, GREY, INK, STRANGER, chart, look

_ORIGINAL, _RETRAINED, _HIF = (look(name)["color"] for name in ("original", "retrain", "hif"))


def unlearning() -> Figure:
    """Two roads from a data set to a model that has forgotten part of it."""
    return _flow(
        2.8,
        {
            "all": (0.09, 0.82, "All the data\n$D$", GREY),
            "original": (0.46, 0.82, "Original model\n$A(D)$", _ORIGINAL),
            "unlearned": (0.87, 0.82, "Unlearned model\n$U(A(D), D, D_f)$", _HIF),
            "rest": (0.09, 0.16, "Retain set\n$D_r$", GREY),
            "retrained": (0.87, 0.16, "Retrained model\n$A(D_r)$", _RETRAINED),
        },
        [
            ("all", "original", "train"),
            ("original", "unlearned", "unlearn"),
            ("all", "rest", "delete $D_f$"),
            ("rest", "retrained", "train again from the start"),
            ("unlearned", "retrained", "alike?"),
        ],
    )


def architecture() -> Figure:
    """The PrivacyCD model, from embeddings to a prediction."""
    return _flow(
        3.1,
        {
            "student": (0.09, 0.86, "Student's row\n$s_i$", FORGET),
            "skills": (0.09, 0.5, "Skills' rows\n$C$", GREY),
            "item": (0.09, 0.14, "Item's row\n$e_j$", GREY),
            "mastery": (0.35, 0.78, "Mastery\n$m_i$", FORGET),
            "difficulty": (0.35, 0.22, "Difficulty\n$d_j$", GREY),
            "gap": (0.6, 0.5, "Gap\n$(m_i - d_j) \\odot q_j$", GREY),
            "q": (0.6, 0.1, "Skills needed\n$q_j$", GREY),
            "out": (0.92, 0.5, "Chance of a\nright answer\n$\\hat y_{ij}$", _ORIGINAL),
        },
        [
            ("student", "mastery", ""),
            ("skills", "mastery", ""),
            ("skills", "difficulty", ""),
            ("item", "difficulty", ""),
            ("mastery", "gap", ""),
            ("difficulty", "gap", ""),
            ("q", "gap", ""),
            ("gap", "out", "network"),
        ],
    )


def hif_steps() -> Figure:
    """HIF's steps, from two importances to the edit."""
    return _flow(
        2.7,
        {
            "forget": (0.1, 0.8, "Importance to\nthe forget set\n$I_k(D_f)$", FORGET),
            "smooth": (
                0.5,
                0.8,
                "1. Smooth: move it\n$\\beta$ of the way to\nits layer's mean",
                _HIF,
            ),
            "retain": (0.1, 0.2, "Importance to\nthe retain set\n$I_k(D_r)$", GREY),
            "select": (
                0.5,
                0.2,
                "2. Select $\\theta_k$ if\n$\\tilde I_k > \\alpha I_k(D_r)$",
                _HIF,
            ),
            "shrink": (0.88, 0.2, "3. Shrink: multiply\n$\\theta_k$ by $1 - \\lambda$", _HIF),
        },
        [
            ("forget", "smooth", ""),
            ("smooth", "select", "$\\tilde I_k$"),
            ("retain", "select", ""),
            ("select", "shrink", ""),
        ],
    )


def clue_steps() -> Figure:
    """CLUE's teacher and student, and the loss between them."""
    student = look("clue-dependable")["color"]
    return _flow(
        2.9,
        {
            "image": (0.08, 0.22, "An image\nto forget\n$x$", FORGET),
            "noised": (0.08, 0.84, "Noised\n$\\tilde x$", GREY),
            "teacher": (0.42, 0.84, "Teacher: the\noriginal model", _ORIGINAL),
            "student": (0.42, 0.22, "Student: a copy,\nmostly frozen", student),
            "target": (0.85, 0.84, "The teacher's answer\n$t$", GREY),
            "answer": (0.85, 0.22, "The student's answer\n$s$", GREY),
        },
        [
            ("image", "noised", "add noise"),
            ("noised", "teacher", ""),
            ("image", "student", ""),
            ("teacher", "target", ""),
            ("student", "answer", ""),
            ("target", "answer", "pulls, by\nKL$(t \\, \\Vert \\, s)$"),
        ],
    )


def protocol() -> Figure:
    """Which answers of which students go where, in the membership inference protocol."""
    rows = {
        "Retained students": (GREY, "train both models", "measure\nAUC and ACC"),
        "Forget group": (FORGET, "train the original only", "members: fit and\nscore the attack"),
        "First non-members": (STRANGER, "", "non-members:\nfit the attack"),
        "Second non-members": (STRANGER, "", "non-members:\nscore the attack"),
    }
    with chart(3.2) as (figure, ax):
        for y, (colour, *uses) in enumerate(rows.values()):
            for left, width, use in zip((0, 0.7), (0.69, 0.3), uses, strict=True):
                fill = to_rgba(colour, 0.3 if use else 0)
                bar = ax.barh(y, width, 0.9, left, color=fill, edgecolor=colour)
                ax.bar_label(bar, [use or "never used"], label_type="center")
        ax.set(xlim=(-0.01, 1.01), ylim=(3.5, -0.5))
        ax.set_yticks(range(4), list(rows))
        ax.set_xticks(
            [0.345, 0.85], ["Training and validation answers (80%)", "Test answers (20%)"]
        )
        ax.tick_params(length=0, labeltop=True, labelbottom=False)
        ax.spines[:].set_visible(False)
        return figure


def attack_steps() -> Figure:
    """How the protocol's attack is fitted to one model, and then scores another."""
    return _flow(
        2.7,
        {
            "first": (0.1, 0.8, "Forget group,\nand the first\nnon-members", FORGET),
            "original": (0.35, 0.8, "Original\nmodel", _ORIGINAL),
            "fit": (0.68, 0.8, "3. Fit the\nclassifier", GREY),
            "second": (0.1, 0.2, "Forget group,\nand the second\nnon-members", FORGET),
            "tested": (0.35, 0.2, "Model\nunder test", _HIF),
            "score": (0.68, 0.2, "4. The same\nclassifier", GREY),
            "auc": (0.95, 0.2, "MIA\nAUC", GREY),
        },
        [
            ("first", "original", ""),
            ("original", "fit", "predictions"),
            ("fit", "score", "frozen"),
            ("second", "tested", ""),
            ("tested", "score", "predictions"),
            ("score", "auc", "    beliefs"),
        ],
    )


def shadow_models() -> Figure:
    """How U-LiRA learns what one example looks like when forgotten, and when never seen."""
    return _flow(
        2.8,
        {
            "with": (0.1, 0.82, "Train with\nthe example", FORGET),
            "forget": (0.38, 0.82, "Have the method\nforget it", _HIF),
            "in": (0.66, 0.82, "Margins when\nforgotten", FORGET),
            "without": (0.1, 0.16, "Train\nwithout it", STRANGER),
            "others": (0.38, 0.16, "Have the method\nforget others", _HIF),
            "out": (0.66, 0.16, "Margins when\nnever seen", STRANGER),
            "test": (0.92, 0.49, "Which fits the\nreal model's\nmargin?", GREY),
        },
        [
            ("with", "forget", ""),
            ("forget", "in", ""),
            ("in", "test", ""),
            ("without", "others", ""),
            ("others", "out", ""),
            ("out", "test", ""),
        ],
    )


def _flow(
    height: float,
    boxes: Mapping[str, tuple[float, float, str, str]],
    arrows: Sequence[tuple[str, str, str]],
) -> Figure:
    """Draw boxes (x, y, text, colour) in the unit square, and arrows (from, to, label).

    An arrow labelled with a question is a comparison, and points both ways.
    """
    with chart(height) as (figure, ax):
        ax.set_axis_off()
        drawn = {}
        for key, (x, y, text, colour) in boxes.items():
            box = {"boxstyle": "round,pad=0.55", "fc": to_rgba(colour, 0.18), "ec": colour}
            drawn[key] = ax.text(x, y, text, ha="center", va="center", bbox=box).get_bbox_patch()
        for start, end, label in arrows:
            (x0, y0), (x1, y1) = boxes[start][:2], boxes[end][:2]
            arrow = {
                "arrowstyle": "<|-|>" if label.endswith("?") else "-|>",
                "color": INK,
                "patchA": drawn[start],  # it stops short of the two boxes
                "patchB": drawn[end],
                "shrinkA": 3,
                "shrinkB": 3,
            }
            ax.annotate("", (x1, y1), (x0, y0), arrowprops=arrow, zorder=4)
            if x0 == x1:
                ax.text(x0 + 0.015, (y0 + y1) / 2, label, va="center", style="italic")
            else:
                ax.text((x0 + x1) / 2 + 0.005, y0 + 0.04, label, ha="center", style="italic")
        return figure
