"""Status, events and cost, as one value for every face."""
