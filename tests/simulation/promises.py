"""The promises that the simulation checks after each step, and how a broken one is reported.

1. No request leaves unless its worst case is on disk and fits every cap. At the gateway, its key must be in force and
   its caller still waiting.
2. Nothing that may have been billed is sent again unless the design or the user asked. The gateway never invites a
   script to resend such a call, and a restored ledger sends nothing until the user resumes.
3. An unknown cost keeps its whole reservation, and gets it back when the bill that freed it is retracted.
4. Events are never changed or removed, and every total follows from them. A script gets a whole reply only once it is
   on disk.
5. What ran is what was frozen or amended, for the seats that the command named.
6. No score is invented, and a script is given the text that the provider sent.
7. An export verifies offline and holds no secret. This one is checked at the end of one seed in 19.
8. In an outage a daemon does not give up early. Tries that may be billed go one at a time, after a delay, and within
   their bound.
9. A seat whose first five replies are invalid is paused.
10. Once the faults stop, every run ends and every call to the gateway is answered.

The simulation leaves out the critic, barriers, dropped passes, receipts, and the pause after invalid replies later in a
run. Those have ordinary tests.
"""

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
