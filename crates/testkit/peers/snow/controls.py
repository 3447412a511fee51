"""What tests ask of the stand-in itself, at /standin/NAME."""

from dataclasses import dataclass, replace
from secrets import token_urlsafe
from typing import Any

import snowflake.connector

from snow import auth, driver, sdk_check, stock, streaming
from snow.catalog import Database, now
from snow.lexer import quote
from snow.reader import Reader, connect
from snow.web import Reply, Request

ADMIN = "STANDIN_ADMIN"
READS = ("query", "read", "select", "edit")


@dataclass
class Controls:
    database: Database
    reader: Reader

    def configure(self, **settings: Any) -> None:
        with self.database.turn:
            streaming.settle(self.database)
            self.database.settings = replace(self.database.settings, **settings)
            self.database.turn.notify_all()

    def statements(self, clear: bool = False) -> object:
        with self.database.turn:
            found = list(self.database.statements)
            self.database.statements = [] if clear else self.database.statements
        return found

    def charge(self, tag: str) -> None:
        """Bills a statement of someone else's."""
        with self.database.turn:
            self.database.charges.append((now(), tag))

    def requests(self) -> object:
        kinds = "login renew poll chunk upload open append status drop throttled lost oauth scoped_token"
        return {kind: self.database.requests[kind] for kind in kinds.split()}

    def versions(self, schema: str, table: str, select: str) -> object:
        """The rows of `SELECT <select>` at each state in which others could see the table, oldest first."""
        rest: Any = self.reader.connection.rest
        session, found = driver.TOKENS[rest.token][0].session, []
        with self.reader.turn:
            try:
                for session.pinned in list(self.database.versions[schema, table]):
                    if session.pinned.has_new_rows:
                        found.append(self.reader.query(f"SELECT {select} FROM {quote(schema, table)} AS t"))
            finally:
                session.pinned = None
        return found

    def check_with_sdk(self) -> object:
        return sdk_check.check(self.database, self.reader)

    def drop(self) -> None:
        name = self.database.name
        self.reader.connection.close()
        del DATABASES[name]
        for key in [key for key in list(auth.USERS) if key[0] == name]:
            del auth.USERS[key]
        for login, *_ in list(driver.TOKENS.values()):
            login.is_closed |= login.user.database is self.database
        self.configure(hold_statements_containing="")
        with self.database.turn:
            for stage in self.database.stages.values():
                stage.files.clear()
            self.database.channels.clear()
            self.database.statements.clear()
            self.database.duck.close()


DATABASES: dict[str, Controls] = {}
STOCK_READERS: dict[str, Reader] = {}


def create(port: int, name: str, user: str = "WAKELINE", **credentials: str) -> None:
    """For a database that exists, adds the user or replaces its credentials."""
    if name not in DATABASES:
        database, token = Database(name), token_urlsafe()
        auth.USERS[name, ADMIN] = auth.User(ADMIN, database, token=token, is_admin=True)
        connection = connect(port, name, user=ADMIN, authenticator="PROGRAMMATIC_ACCESS_TOKEN", token=token)
        DATABASES[name] = Controls(database, Reader(connection, name))
    given: dict[str, Any] = {"refresh_token": "refresh", **credentials}
    auth.USERS[name, user.upper()] = auth.User(user.upper(), DATABASES[name].database, **given)


def on_stock(action: str, name: str, arguments: dict[str, Any]) -> object:
    if action == "create":
        # Logging in makes the database.
        STOCK_READERS[name] = Reader(connect(stock.port(), name, user=ADMIN, password="any"), name)
    elif action == "drop":
        STOCK_READERS.pop(name).connection.close()
    else:
        return getattr(STOCK_READERS[name], action)(**arguments)
    return None


def call(request: Request, action: str) -> Reply:
    arguments = request.json()
    name = arguments.pop("database")
    try:
        if arguments.pop("stock", False):
            return Reply(200, on_stock(action, name, arguments))
        if action == "create":
            create(int(request.origin.rpartition(":")[2]), name, **arguments)
            return Reply(200, None)
        controls = DATABASES[name]
        return Reply(200, getattr(controls.reader if action in READS else controls, action)(**arguments))
    except snowflake.connector.Error as error:
        return Reply(400, {"error": str(error)})
