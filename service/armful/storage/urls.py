"""Database URLs: reading them, and showing them without their secrets."""

import re

from sqlalchemy import URL, exc, make_url

from armful.errors import CannotStart

EXAMPLES = "Use sqlite:///armful.db or postgresql://user:password@host/database."
HARMLESS_OPTIONS = ("host", "hostaddr", "port", "dbname", "user")
_SEVERAL_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^:/]*(?::[^@]*)?@)?)([^/?@]*,[^/?@]*)([/?].*)?")
_HOST = re.compile(r"\[?(.*?)\]?(?::(\d+))?")


def parse(text: str) -> URL:
    """libpq's `host1:port1,host2:port2` becomes options, the form that SQLAlchemy reads."""
    try:
        if not (several := _SEVERAL_HOSTS.fullmatch(text)):
            return make_url(text)
        start, hosts, rest = several.groups("")
        names, ports = zip(*map(_name_and_port, hosts.split(",")), strict=True)
        where = {"host": ",".join(names), "port": ",".join(ports)}
        return make_url(start + rest).update_query_dict(where)
    except (exc.ArgumentError, ValueError):
        raise CannotStart(f"The database URL cannot be read. {EXAMPLES}") from None


def cannot_open(url: URL, cause: str) -> str:
    if _may_be_split_in_a_password(url):  # then the host, and so the cause, holds a part of it
        return "Cannot open the database. If its URL has an @ in the password, write that as %40."
    options = {name: value for name, value in url.query.items() if name in HARMLESS_OPTIONS}
    where = url.set(query=options).render_as_string(hide_password=True)
    return (
        f"Cannot open {where}: {cause}. It was left as it is. Check that it can be reached "
        "and written to, or if it is damaged, restore a backup."
    )


def _name_and_port(host: str) -> tuple[str, str]:
    match = _HOST.fullmatch(host)
    if match is None:
        raise ValueError
    return match[1], match[2] or "5432"


def _may_be_split_in_a_password(url: URL) -> bool:
    if url.get_backend_name() == "sqlite":
        return False
    return "@" in f"{url.host}{url.database}" or "password=" in f"{url.username}{url.password}"
