"""What a database URL asks of TLS, in the words of any client. None of it is ever left out."""

import json
import re
import ssl
from dataclasses import dataclass, field

MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
"""As libpq names them, weakest first."""

_CONCERNS_TLS = re.compile(r"ssl|tls|cert|encrypt|secure|trust|verif|keystore|unauthorized|^ca$")
_TRUE, _FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
_MODE_WORDS = {
    **{mode.replace("-", ""): mode for mode in MODES},
    **dict.fromkeys(("disabled", "none"), "disable"),
    "preferred": "prefer",
    **dict.fromkeys(("required", "noverify", "skipverify", "trust"), "require"),
    **dict.fromkeys(("verifyidentity", "strict"), "verify-full"),
    "acceptinvalidcerts": "prefer",
}
# For each parameter, the modes that true and false stand for.
_SWITCHES: dict[str, tuple[str | None, str | None]] = {
    "sslmode": ("require", "disable"),
    "sslaccept": (None, None),
    "ssl": ("require", "disable"),
    "usessl": ("require", "disable"),
    "tls": ("verify-full", "disable"),
    "requiressl": ("require", None),
    "ssldisabled": ("disable", None),
    "sslverifycert": ("verify-ca", None),
    "verifyservercertificate": ("verify-ca", None),
    "trustservercertificate": ("require", None),
    "sslverify": ("verify-full", None),
    "sslverifyservercert": ("verify-full", None),
    "sslverifyidentity": ("verify-full", "verify-ca"),
    "sslcheckhostname": ("verify-full", "verify-ca"),
    "rejectunauthorized": ("verify-full", "require"),
}
_ONLY_WITH_A_CA = ("sslverifyidentity", "sslcheckhostname")
_DETAILS = {
    **dict.fromkeys(("sslrootcert", "sslca", "serversslcert", "cacertfile"), "ca"),
    "sslcapath": "capath",
    "sslcert": "cert",
    "sslkey": "key",
    **dict.fromkeys(("sslpassword", "sslkeypassword"), "password"),
    "sslcipher": "cipher",
}


def letters(name: str) -> str:
    """So that ssl-mode, ssl_mode and sslMode are one name."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def concerns_tls(name: str) -> bool:
    return bool(_CONCERNS_TLS.search(letters(name)))


@dataclass
class Tls:
    details: dict[str, str] = field(default_factory=dict)
    """By `ca`, `capath`, `cert`, `key`, `password` and `cipher`."""
    _modes: list[str] = field(default_factory=list)
    _modes_with_a_ca: list[str] = field(default_factory=list)

    @property
    def has_ca(self) -> bool:
        return "ca" in self.details or "capath" in self.details

    @property
    def mode(self) -> str | None:
        """The strictest that was asked for."""
        modes = self._modes + (self._modes_with_a_ca if self.has_ca else [])
        return max(modes, key=MODES.index, default=None)

    def take(self, name: str, value: str) -> bool:
        """False if the parameter is not known. Raises ValueError if its value is not."""
        key, word = letters(name), letters(value)
        if key in _DETAILS:
            self.details[_DETAILS[key]] = value
        elif key not in _SWITCHES:
            return False
        elif value.startswith("{"):  # Node's clients take their options as JSON.
            self._modes.append("require")
            return all(self.take(inner, str(given)) for inner, given in _options(name, value))
        elif word in _MODE_WORDS:
            self._modes.append(_MODE_WORDS[word])
        elif word not in _TRUE + _FALSE:
            raise ValueError(f"has a value for {name} that Headway does not know")
        elif mode := _SWITCHES[key][word in _FALSE]:
            is_conditional = word in _FALSE and key in _ONLY_WITH_A_CA
            (self._modes_with_a_ca if is_conditional else self._modes).append(mode)
        return True

    def context(self) -> ssl.SSLContext:
        """For a driver that is written in Python. Raises OSError if a file cannot be used."""
        given = self.details
        try:
            context = ssl.create_default_context(cafile=given.get("ca"), capath=given.get("capath"))
            if "cert" in given:
                context.load_cert_chain(given["cert"], given.get("key"), given.get("password", ""))
        except FileNotFoundError:
            files = (given[each] for each in ("ca", "cert", "key") if each in given)
            raise FileNotFoundError(f"there is no file {' or '.join(files)}") from None
        if "cipher" in given:
            context.set_ciphers(given["cipher"])
        # The certificates that MySQL makes for itself do not pass the strict rules.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.check_hostname = self.mode == "verify-full" or (self.has_ca and not self.mode)
        if not (self.has_ca or self.mode in ("verify-ca", "verify-full")):
            context.verify_mode = ssl.CERT_NONE
        return context


def _options(name: str, text: str) -> list[tuple[str, object]]:
    try:
        return list(json.loads(text).items())
    except (ValueError, RecursionError):
        raise ValueError(f"has a value for {name} that is not valid JSON") from None
