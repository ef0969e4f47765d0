import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_list_of_names_is_current():
    # In a process of its own, because importing an old module path adds names to its parent.
    code = "import list_names as names; assert names.page() == names.PAGE.read_text(), 'run: make names'"
    done = subprocess.run([sys.executable, "-B", "-c", code], cwd=ROOT / "docs", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
