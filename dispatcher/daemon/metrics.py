"""Prometheus metrics. They are read from the ledger, so a restart resets none of them."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec import structs
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from earmark.analysis.state.damage import every_summary
from earmark.analysis.state.shared_limits import SharedSpend
from earmark.analysis.state.status import status_of
from earmark.analysis.state.summary import read_budgets
from earmark.ledger.money import NANOS_PER_DOLLAR
from earmark.ledger.store.reader import Log

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(log: Log, today: str, writable: bool) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Ledger(log, today, writable))
    return generate_latest(registry)


@dataclass(eq=False)
class _Ledger:
    log: Log
    today: str
    writable: bool

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"earmark_{name}", meaning, labels=labels)

        spend = gauge("spend_dollars", "Committed money, by what is known of it.", "experiment", "basis")
        caps = gauge("cap_dollars", "The experiment's own cap.", "experiment")
        cells = gauge("cells", "Cells by state.", "experiment", "state")
        in_flight = gauge("calls_in_flight", "Calls sent and not yet answered.", "experiment")
        running = gauge("running", "1 while a run is under way.", "experiment")
        pauses = gauge("pauses", "Pauses in force, of seats or of the whole experiment.", "experiment")
        attempts = CounterMetricFamily("earmark_attempts", "Calls reserved.", labels=["experiment"])
        refusals = CounterMetricFamily("earmark_gateway_refusals", "Calls not sent.", labels=["experiment", "code"])
        summaries = every_summary(self.log)
        for summary in summaries:
            for basis, nanos in summary.by_basis.items():
                spend.add_metric([summary.id, basis], nanos / NANOS_PER_DOLLAR)
            for state, count in structs.asdict(status_of(summary, live=True).cells).items():
                if state != "total":
                    cells.add_metric([summary.id, state], count)
            for code, count in summary.refused.items():
                refusals.add_metric([summary.id, code], count)
            caps.add_metric([summary.id], summary.cap / NANOS_PER_DOLLAR)
            in_flight.add_metric([summary.id], summary.in_flight)
            running.add_metric([summary.id], summary.running)
            pauses.add_metric([summary.id], len(summary.paused))
            attempts.add_metric([summary.id], summary.attempts)

        amounts = gauge("budget_dollars", "The day cap and named budgets.", "budget")
        drawn = gauge("budget_committed_dollars", "Committed under each; under the day cap, today.", "budget")
        shared = SharedSpend(read_budgets(self.log), summaries)
        for name, limit in shared.every_limit(self.today).items():
            amounts.add_metric([name], limit.amount / NANOS_PER_DOLLAR)
            drawn.add_metric([name], limit.committed / NANOS_PER_DOLLAR)
        writable = gauge("ledger_writable", "0 while the ledger cannot be written, and so nothing is sent.")
        writable.add_metric([], self.writable)
        yield from (spend, caps, cells, in_flight, running, pauses, attempts, refusals, amounts, drawn, writable)
