"""Where the server is. A password goes to libpq and nowhere else."""

import os
from dataclasses import dataclass, field

from psycopg import ProgrammingError, pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from edge_reid.errors import UsageError

LIBPQ_VARIABLES = ("PGSERVICE", "PGHOST", "PGHOSTADDR", "PGDATABASE")
# A cable that is pulled closes no connection. These find that out in about half a minute.
PATIENCE = {
    "connect_timeout": "10", "keepalives_idle": "10", "keepalives_interval": "5",
    "keepalives_count": "3", "tcp_user_timeout": "30000", "fallback_application_name": "edge-reid",
}  # fmt: skip
SHOWN = {b""}  # how libpq marks an option that is neither a secret nor for debugging


@dataclass(frozen=True)
class Address:
    options: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Address":
        # libpq's own message would quote the URL, and a stray @ or / moves part of the password
        # into a field that its later messages quote.
        malformed = UsageError(
            "the server's URL is not like postgresql://user:password@host:5432/database "
            "(write @ in a password as %40, / as %2F and % as %25)"
        )
        try:
            options = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        except (ProgrammingError, UnicodeError):
            raise malformed from None
        stray = "@" in options.get("host", "") + options.get("dbname", "")
        if stray or options.get("port", "").strip("0123456789,"):
            raise malformed
        return cls(options)

    @classmethod
    def choose(cls, url: str | None, remembered: str | None) -> "Address":
        """The URL given, else the one that the gallery last used, else libpq's variables."""
        if url is None and not remembered and not any(map(os.environ.get, LIBPQ_VARIABLES)):
            raise UsageError(
                "name the server: give a URL such as postgresql://user@host/database, "
                "or set EDGE_REID_SYNC_URL or PGSERVICE"
            )
        return cls.parse((remembered or "") if url is None else url)

    @property
    def conninfo(self) -> str:
        return make_conninfo("", **PATIENCE | self.options)

    @property
    def without_secrets(self) -> str:
        shown = {o.keyword.decode() for o in pq.Conninfo.get_defaults() if o.dispchar in SHOWN}
        return make_conninfo("", **{k: v for k, v in self.options.items() if k in shown})
