"""Plain-text mail over SMTP."""

import re
import smtplib
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from typing import cast
from urllib.parse import unquote, urlsplit

import msgspec

from headway.alerts import text
from headway.alerts.channel import Channel, Outgoing, Undelivered, url_secrets

_ADDRESS = r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+"
_MAILBOX = re.compile(rf'{_ADDRESS}|(?:[^<>@,;:"\r\n]*|"[^"\r\n]*" *)<{_ADDRESS}>', re.ASCII)


class _Email(Channel, frozen=True, kw_only=True):
    url: str
    to: str | tuple[str, ...]
    username: str | None = None
    password: str | None = None
    starttls: bool = True

    @property
    def sender(self) -> str:
        return cast(str, getattr(self, "from"))

    @property
    def recipients(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(parseaddr(each)[1] for each in self._mailboxes))

    @property
    def _mailboxes(self) -> tuple[str, ...]:
        return (self.to,) if isinstance(self.to, str) else self.to

    def problems(self) -> Iterator[tuple[str, str]]:
        yield from super().problems()
        if not _is_smtp(self.url):
            yield "url", "must be smtp://HOST:PORT, or smtps://HOST:PORT for TLS from the start"
        elif len([part for part in self._login() if part]) == 1:
            yield "", "give both username and password, or neither"
        elif not "".join(self._login()).isascii():
            yield "", "username and password must be ASCII"
        if not self._mailboxes:
            yield "to", "is empty"
        for key, address in [("from", self.sender), *(("to", each) for each in self._mailboxes)]:
            if not _MAILBOX.fullmatch(address):
                yield key, f"{address[:100]!r} is not one address, such as ops@example.com"

    def secrets(self) -> Iterable[str | None]:
        return [self.password, *url_secrets(self.url)]

    def transmit(self, outgoing: Outgoing) -> None:
        try:
            with closing(self._connect()) as server:
                self._sign_in(server)
                refused = server.send_message(
                    self._compose(outgoing), to_addrs=outgoing.only or self.recipients
                )
                # The mail is taken: a bad goodbye must not get it sent again.
                with suppress(OSError):
                    server.quit()
        except smtplib.SMTPRecipientsRefused as error:
            raise _refusal(error.recipients) from None
        except smtplib.SMTPResponseException as error:
            raise _refusal({"SMTP": (error.smtp_code, error.smtp_error)}) from None
        except OSError as error:
            permanent = isinstance(error, smtplib.SMTPNotSupportedError)
            reason = f"{urlsplit(self.url).hostname}: {error.strerror or error}"
            raise Undelivered(reason, permanent=permanent) from None
        if refused:
            deferred = tuple(who for who, (code, _) in refused.items() if code < 500)
            raise Undelivered(str(_refusal(refused)), deferred=deferred)

    def _login(self) -> tuple[str, str]:
        url = urlsplit(self.url)
        username = self.username or unquote(url.username or "")
        return username, self.password or unquote(url.password or "")

    def _connect(self) -> smtplib.SMTP:
        url = urlsplit(self.url)
        host = url.hostname or ""
        if url.scheme == "smtps":
            context = ssl.create_default_context()
            return smtplib.SMTP_SSL(host, url.port or 465, timeout=self.timeout, context=context)
        return smtplib.SMTP(host, url.port or 25, timeout=self.timeout)

    def _sign_in(self, server: smtplib.SMTP) -> None:
        username, password = self._login()
        server.ehlo_or_helo_if_needed()
        if self.starttls and not isinstance(server, smtplib.SMTP_SSL):
            if server.has_extn("starttls"):
                server.starttls(context=ssl.create_default_context())
            elif password:
                reason = "the server offers no STARTTLS, so the password was not sent"
                raise Undelivered(f"{reason}; starttls = false allows it", permanent=True)
        if password:
            server.login(username, password)

    def _compose(self, outgoing: Outgoing) -> EmailMessage:
        message, mail = outgoing.message, EmailMessage()
        domain = parseaddr(self.sender)[1].rpartition("@")[2]
        # "=?" would be read as the start of an encoded word, which can hold anything.
        mail["Subject"] = text.cut(text.headline(message), 200).replace("=?", "= ?")
        mail["From"] = self.sender
        mail["To"] = ", ".join(self._mailboxes)
        mail["Date"] = formatdate(message.at)
        mail["Message-ID"] = f"<{outgoing.id}@{domain}>"
        mail["References"] = f"<incident-{message.incident_id}.{message.opened_at:.0f}@{domain}>"
        mail["Auto-Submitted"] = "auto-generated"
        mail.set_content(f"{text.body(message)}\n\n{outgoing.link}\n", cte="quoted-printable")
        return mail


# A class statement cannot declare a field named "from".
Email = cast(
    type[Channel], msgspec.defstruct("Email", [("from", str)], bases=(_Email,), kw_only=True)
)


def _is_smtp(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_bare = parts.path in ("", "/") and not parts.query and parts.port != 0
        return parts.scheme in ("smtp", "smtps") and bool(parts.hostname) and is_bare
    return False


def _refusal(replies: Mapping[str, tuple[int, bytes | str]]) -> Undelivered:
    reasons = [
        f"{who}: {code} {words.decode(errors='replace') if isinstance(words, bytes) else words}"
        for who, (code, words) in replies.items()
    ]
    permanent = all(code >= 500 for code, _ in replies.values())
    return Undelivered("; ".join(reasons), permanent=permanent)
