description: Summarise the text in two sentences, and post that to the team's chat.
pipeline: [summarize sentences=2, notify]
