"""What follows a run, once its missing cells have been seen to."""

import re

from earmark.analysis.state.status import Status

_AMENDING = re.compile(r"`earmark amend[^`]*`(?:,? and (?:run again|`earmark retry[^`]*`))?")


def closing_steps(status: Status, steps: list[str], *, complete: bool) -> list[str]:
    """The next steps, with these added. A pilot is run again where a study would be amended."""
    if status.pilot_of:
        steps = [_AMENDING.sub("`earmark run DESIGN --pilot N`", step) for step in steps] + [
            f"`earmark scores {status.id} --reply` prints every reply",
            "edit the design and pilot it again, or size its predictions with `earmark plan DESIGN`",
            "`earmark run DESIGN` freezes it and runs the study",
        ]
    elif complete:
        steps = [*steps, f"`earmark report {status.id} --out DIR` writes the report"]
    return steps
