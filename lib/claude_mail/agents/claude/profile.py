"""claude's own folder, and the two things that we take from the owner's settings there: login and model.

The rest would widen what a run may do: hooks, allow rules, sandbox exceptions and other variables.
"""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from claude_mail.agents.instructions import claude_folder
from claude_mail.config.envfile import optional_text
from claude_mail.config.settings import Settings
from claude_mail.errors import SettingsError

TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_CHOICES = ("forceLoginMethod", "forceLoginOrgUUID", "modelOverrides")
_LOGIN_VARIABLE = (
    r"(ANTHROPIC|AWS|AZURE|VERTEX_REGION|CLAUDE_CODE_(OAUTH|CLIENT|API_KEY_HELPER))_\w+"
    r"|CLAUDE_CODE_(USE_|SKIP_)(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_AWS)(_AUTH)?|CLOUD_ML_REGION"
    r"|GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_PROJECT)|GCLOUD_PROJECT|NODE_EXTRA_CA_CERTS|(?i:(https?|no)_proxy)"
)
_CREDENTIAL = r"ANTHROPIC_(API_KEY|AUTH_TOKEN)|CLAUDE_CODE_(OAUTH_TOKEN|USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE))"
_SECRET = "KEY|TOKEN$|BEARER|SECRET|PASSPHRASE|HEADERS"


class Login(NamedTuple):
    env: dict[str, str]  # for claude alone
    settings: dict[str, Any]  # claude's

    @property
    def secrets(self) -> dict[str, str]:
        return {n: value for n, value in self.env.items() if re.search(_SECRET, n) and not value.isdigit()}


def preferences(settings: Settings) -> dict[str, Any]:
    return _read(claude_folder(settings) / "settings.json")


def state(settings: Settings) -> dict[str, Any]:
    moved = settings.agent_env.get("CLAUDE_CONFIG_DIR")
    return _read((claude_folder(settings) if moved else Path.home()) / ".claude.json")


def login(settings: Settings) -> Login:
    """One in our own settings wins, and is never mixed with theirs: its key would go to their gateway."""
    if settings.secrets[TOKEN]:
        return Login({TOKEN: settings.secrets[TOKEN].reveal()}, {})
    if any(value and re.fullmatch(_CREDENTIAL, name) for name, value in settings.agent_env.items()):
        return Login({}, {})
    theirs = preferences(settings)
    env = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in table(theirs, "env").items()
        if re.fullmatch(_LOGIN_VARIABLE, name) and not settings.agent_env.get(name)
    }
    # claude would start a helper in the workspace, outside the sandbox, where a run may have left a program.
    helpers = {name: f"cd || exit; {theirs[name]}" for name in _HELPERS if theirs.get(name)}
    return Login(env, helpers | {name: theirs[name] for name in _CHOICES if name in theirs})


def model(settings: Settings) -> str:
    theirs = preferences(settings)
    chosen = table(theirs, "env").get("ANTHROPIC_MODEL") or theirs.get("model")
    return chosen if isinstance(chosen, str) and "ANTHROPIC_MODEL" not in settings.agent_env else ""


def table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := parent.get(key), dict) else {}


def fault(settings: Settings) -> str:
    """Why the owner's settings are passed over, as claude passes them over."""
    try:
        _parse(claude_folder(settings) / "settings.json")
    except SettingsError as error:
        return f"{error}, so its login and model are not used"
    return ""


def _read(file: Path) -> dict[str, Any]:
    try:
        return _parse(file)
    except SettingsError:
        return {}


def _parse(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(optional_text(file).strip() or "{}"))
    except (ValueError, TypeError, RecursionError) as error:
        raise SettingsError(f"{file} is not a JSON object ({error})") from None
