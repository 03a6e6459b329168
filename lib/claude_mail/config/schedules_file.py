"""Edits to schedules.toml."""

from pathlib import Path

from claude_mail.config import schedules, toml_entries
from claude_mail.config.schedules import Schedule
from claude_mail.config.settings import Settings
from claude_mail.errors import SettingsError


def put(settings: Settings, name: str, schedule: Schedule | None) -> None:
    """Make the entry of that name say `schedule`, adding it if need be. None removes it, good or bad."""
    with toml_entries.locked(settings.schedules_file) as path:
        entries, before = toml_entries.Entries(path, "schedule"), schedules.read(settings, path)
        names = [" ".join(str(entry.get("name", "")).split()) for entry in entries.found]
        fields = {key: value or None for key, value in schedule._asdict().items()} if schedule else {}
        if names.count(name) > 1:
            raise SettingsError(f"{path} has several schedules named {name!r}: edit it by hand")
        if name not in names and not schedule:
            before.named(name)  # says what is wrong
        if name not in names:
            entries.add(fields)
        elif schedule:
            unknown = dict.fromkeys(entries.found[names.index(name)])
            entries.change(names.index(name), unknown | fields)
        else:
            entries.remove(names.index(name))
        wanted = {key: each for key, each in {**before.good, name: schedule}.items() if each}

        def check(draft: Path) -> None:
            if schedules.read(settings, draft).good != wanted:
                raise SettingsError(f"{path} would not read back as it was meant: edit it by hand")

        entries.save(check)
