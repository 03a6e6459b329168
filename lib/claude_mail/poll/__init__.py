"""The pass: fetch, gate, route, record, run, store, send, mark. It begins in `start`, and works in `loop`."""
