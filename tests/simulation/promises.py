"""The promises by name, and how a broken one is reported."""

CAP_HOLDS = "1. The cap holds"
NOT_TWICE = "2. Nothing is bought twice unless someone asked"
NOT_ZERO = "3. Unknown cost is not zero"
LOG_IS_TRUTH = "4. The log is the truth"
AS_FROZEN = "5. What ran is what was frozen"
NOT_INVENTED = "6. No score is invented"
CHECKABLE = "7. A stranger can check it"
OUTAGES = "An outage is waited out, at a bounded cost"
NO_WASTE = "A seat whose replies cannot be read is paused"
RUNS_END = "Runs end, and for the reason that they give"


class Violation(AssertionError):
    def __init__(self, promise, what):
        super().__init__(f"{promise}: {what}")
        self.promise = promise


def require(holds, promise, what, subject=""):
    if not holds:
        raise Violation(promise, f"{what} {subject}".strip())
