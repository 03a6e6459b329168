"""The mailbox for people, scripts and agents: each operation and each rule, once."""
