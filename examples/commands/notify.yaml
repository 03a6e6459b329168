# Put NOTIFY_URL in the settings file: a webhook that takes {"text": …}, as Slack's and Mattermost's do.
description: Post the text to the team's chat.
run: [python3, notify.py]
env: [NOTIFY_URL]
passthrough: true
timeout: 30
