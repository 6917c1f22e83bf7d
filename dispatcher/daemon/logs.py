"""Operational logs: one JSON object a line, on stderr. They hold no key, token, prompt or reply."""

import logging

import structlog
from structlog.stdlib import ProcessorFormatter


def configure_logs() -> None:
    """Through the standard library, whose handler does not raise when stderr is on the disk that has filled."""
    handler = logging.StreamHandler()
    steps: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        ProcessorFormatter.remove_processors_meta,
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    handler.setFormatter(ProcessorFormatter(processors=steps))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger(__name__.partition(".")[0]).setLevel(logging.INFO)
    structlog.configure(
        processors=[ProcessorFormatter.wrap_for_formatter], logger_factory=structlog.stdlib.LoggerFactory()
    )
