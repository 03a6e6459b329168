"""A thread's own clone of the owner's repository.

Only `clone` runs git in a checkout, and only before any agent has been there. Later it is read through a
`view`, which takes no orders from it.
"""
