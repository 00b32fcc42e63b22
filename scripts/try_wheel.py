"""Install the wheel as the README says, outside the checkout, and run the README's code there.

Only the README's extras are installed, so an import that needs another one fails, as it would for
a user. Any arguments go to pip, to choose a build of torch.
"""

import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    readme = (ROOT / "README.md").read_text("utf-8")
    (extras,) = re.findall(r'pip install "/path/to/clone(\[.*?\])"', readme)
    (code,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "env"), with_pip=True)

        def python(*arguments: str | Path) -> None:
            subprocess.run(
                [Path(folder, "env/bin/python"), "-I", *arguments], cwd=folder, check=True
            )

        python("-m", "pip", "wheel", "--quiet", "--no-deps", ROOT)
        (wheel,) = Path(folder).glob("*.whl")
        python("-m", "pip", "install", "--quiet", "--no-compile", *sys.argv[1:], f"{wheel}{extras}")
        python("-c", code)


if __name__ == "__main__":
    main()
