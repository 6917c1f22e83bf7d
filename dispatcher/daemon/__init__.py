"""The daemon: the dispatcher behind a loopback HTTP server, hosting many experiments."""
