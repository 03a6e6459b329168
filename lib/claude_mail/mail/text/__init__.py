"""Finding the sender's own words in a mail."""

ATTACHED_MESSAGE = "---------- Attached message ----------"  # stands above each in a mail's text
