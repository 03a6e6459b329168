"""The mailbox tools over the Model Context Protocol, on stdio."""
