"""Which seeds dwell on what. Each theme has a period of its own, so that every mix of them comes up."""

from sys import maxsize

EVERY_SEED = range(maxsize)
WITH_A_GATEWAY = range(1, maxsize, 3)
WITH_RESTORES = range(3, maxsize, 4)
WITH_A_LONG_OUTAGE = range(2, maxsize, 7)
WITH_BAD_REPLIES = range(0, maxsize, 11)  # nearly all of them unreadable or cut off
WITH_HIDDEN_COSTS = range(4, maxsize, 13)  # that the usual fields of a reply do not show
WITH_MANY_BILLS = range(5, maxsize, 17)
WITH_FURTHER_ASKS = range(1, maxsize, 2)  # after invalid replies
WITH_A_WRITER = range(4, maxsize, 5)  # whose texts the judges rate
