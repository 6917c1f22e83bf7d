"""The daemon's live web page: two documents that hold no data, and the routes that feed them."""

from earmark.dispatcher.daemon.page.endpoints import DOCUMENTS, routes

__all__ = ["DOCUMENTS", "routes"]
