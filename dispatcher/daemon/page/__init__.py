"""The daemon's live web page: two documents that hold no data, and the routes that feed them."""
