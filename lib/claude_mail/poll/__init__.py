"""The pass: fetch, gate, route, record, run, store, send, mark seen. It starts in `loop`."""
