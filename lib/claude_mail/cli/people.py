"""`contacts` and `whoami`. An agent may look, but only a person changes who has rights."""

import argparse
import re

from claude_mail.cli.agents import open_mailbox
from claude_mail.cli.output import Result, table
from claude_mail.cli.parser import add_shared, identity_of, load_settings
from claude_mail.config import contact_file, contacts, places, values
from claude_mail.config.contacts import Contact
from claude_mail.config.settings import Settings
from claude_mail.errors import Problem, SettingsError, UsageError
from claude_mail.mailbox.caller import agent_label
from claude_mail.mailbox.people import matching
from claude_mail.service.owner import owner_only
from claude_mail.text import one_line

_USUAL_PERMISSIONS = "rw-"  # giving orders is never granted unasked


def add_contacts(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="everyone, with their permissions (the default)")
    find = actions.add_parser("find", help="those whose name, alias or address holds TEXT")
    find.add_argument("text", metavar="TEXT", nargs="+")
    add = actions.add_parser("add", help="add a contact, or change what is given of one")
    add.add_argument("address", metavar="ADDRESS")
    add.add_argument("--name")
    add.add_argument(
        "--permissions",
        metavar="rwx",
        help="r: agents may read their mail; w: write to them; x: they may give orders "
        f"(default: {_USUAL_PERMISSIONS}; --- for none)",
    )
    add._negative_number_matcher = re.compile("-[-rwx]{2}$")  # or argparse takes -w- for an option
    add.add_argument("--alias", action="append", default=[], help="another name for them; may be repeated")
    add.add_argument("--pgp-key", metavar="FINGERPRINT", help="their orders must be signed with this key")
    remove = actions.add_parser("remove", help="remove a contact")
    remove.add_argument("who", metavar="ADDRESS_OR_NAME", nargs="+")
    for action in actions.choices.values():
        add_shared(action)


def run_contacts(args: argparse.Namespace) -> Result:
    if args.action in ("add", "remove"):
        owner_only(f"contacts {args.action}", identity_of(args))
        settings = load_settings(args)
        return _add(settings, args) if args.action == "add" else _remove(settings, " ".join(args.who))
    wanted = " ".join(args.text) if args.action == "find" else ""
    with open_mailbox(args) as box:  # which keeps an agent to the identities that are open to it
        found = matching(box.settings, wanted)
    if not found:
        return Result([], "No contact matches." if wanted else "No contacts yet: see `contacts add --help`.")
    rows = [(c.permissions, c.address, c.name, ", ".join(c.aliases), c.pgp_key[-16:]) for c in found]
    return Result(found, table(rows, ("MAY", "ADDRESS", "NAME", "ALIASES", "PGP KEY")))


def _add(settings: Settings, args: argparse.Namespace) -> Result:
    try:
        contact = _as_given(settings, args)
    except SettingsError as error:
        raise UsageError(str(error)) from None
    if contact.address in settings.allowed_senders and contact.permissions != "rwx":
        raise Problem(f"{contact.address} has rwx through ALLOWED_SENDERS: take it out of that setting first")
    if contact.address == settings.address and "x" in contact.permissions and args.permissions:
        raise Problem(f"{contact.address} is the bot's own address, which gives no orders: leave out x")
    others = {n.casefold(): c for c in settings.contacts if c.address != contact.address for n in c.names}
    for name in map(one_line, [*args.alias, args.name or ""]):
        if name.casefold() == "owner" and contact.address != settings.owner:
            raise Problem(f"{name!r} always means the first address in ALLOWED_SENDERS: choose another name")
    for alias in args.alias:
        if other := others.get(one_line(alias).casefold()):
            raise Problem(f"{alias!r} already names {other.address}: choose another alias")
        if "@" in alias:
            raise Problem(f"{alias!r} would be taken for an address: choose an alias without @")
    saved = contact
    if contact.address in settings.allowed_senders:  # x must end when the address leaves that setting
        listed = contacts.Contacts(settings.contacts.path, ()).get(contact.address)
        saved = contact._replace(permissions=listed.permissions if listed else _USUAL_PERMISSIONS)
    contact_file.put(settings.contacts.path, contact.address, saved)
    return Result(contact, f"{contact.address} is a contact with {contact.permissions}.")


def _as_given(settings: Settings, args: argparse.Namespace) -> Contact:
    """What is not given stays as it is."""
    address = values.address("ADDRESS", args.address)
    old = settings.contacts.get(address) or Contact(address, permissions=_USUAL_PERMISSIONS)
    name = args.address.rpartition("<")[0].strip('" ') or old.name
    rights = old.permissions if args.permissions is None else args.permissions
    return Contact(
        address,
        one_line(name if args.name is None else args.name),
        tuple(dict.fromkeys(filter(None, [*old.aliases, *map(one_line, args.alias)]))),
        contacts.permissions("--permissions", rights),
        values.fingerprint("--pgp-key", old.pgp_key if args.pgp_key is None else args.pgp_key),
    )


def _remove(settings: Settings, who: str) -> Result:
    contact = settings.contacts.named(who.rpartition("<")[2].rstrip("> "))
    if contact.address in settings.allowed_senders:
        raise Problem(f"{contact.address} is a contact through ALLOWED_SENDERS: take it out of that setting")
    contact_file.put(settings.contacts.path, contact.address, None)
    return Result(contact, f"Removed {contact.address}.")


def add_whoami(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--pin", metavar="NAME", help="use this identity inside the current repository")
    choice.add_argument("--unpin", action="store_true", help="remove this repository's pin")


def run_whoami(args: argparse.Namespace) -> Result:
    known = places.identities()
    if args.pin is not None or args.unpin:
        owner_only("whoami --unpin" if args.unpin else "whoami --pin", identity_of(args))
        _pin(args.pin, known)
    identity = identity_of(args)
    try:
        address, problem = load_settings(args).address, None
    except SettingsError as error:  # which file is at fault is just what its owner came to ask
        address, problem = None, str(error)
    others = [name for name in known if places.env_file_of(name) != identity.env_file]
    pin = places.git_config(places.PIN) or None
    facts = {
        "identity": identity.name,
        "address": address,
        "chosen_by": identity.chosen_by,
        "settings_file": identity.env_file,
        "pin": pin,
        "others": others,
        "agent": agent_label(),
        "problem": problem,
    }
    shown = facts | {"others": ", ".join(others)}
    rows = [(key.replace("_", " ").capitalize(), value) for key, value in shown.items() if value]
    return Result(facts, table(rows), ok=problem is None)


def _pin(name: str | None, known: list[str]) -> None:
    if name is not None and name not in known:
        cure = values.hint(name, known) or f": make it with `claude-mail setup --identity {name or 'NAME'}`"
        raise Problem(f"there is no identity {name!r}{cure}")
    places.pin(name)
