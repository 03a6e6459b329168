"""What the owner has set: settings, secrets, providers, contacts and desks."""
