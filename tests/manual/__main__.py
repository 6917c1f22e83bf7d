"""Rewrites the generated parts of the manual: the reference pages, and the outputs on the task pages.

With a folder of programs as its argument, such as the bin of an installed wheel, the task pages use those.
"""

import sys
import tempfile
from pathlib import Path

from tests.manual import reference, task_pages

for path, text in reference.pages().items():
    path.write_text(text)
for page in task_pages.TASKS:
    with tempfile.TemporaryDirectory() as folder:
        outputs = task_pages.follow(page, Path(folder), *map(Path, sys.argv[1:2]))
    page.write_text(task_pages.with_outputs(page, outputs))
