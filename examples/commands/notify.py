"""Post standard input to the webhook at $NOTIFY_URL."""

import json
import os
import sys
import urllib.request

text = sys.stdin.buffer.read().decode().strip()
if not text:
    sys.exit("there is no text to post")
request = urllib.request.Request(
    os.environ["NOTIFY_URL"], json.dumps({"text": text}).encode(), {"Content-Type": "application/json"}
)
try:
    urllib.request.urlopen(request, timeout=20).close()
except OSError as error:
    sys.exit(f"the webhook did not take it: {error}")
