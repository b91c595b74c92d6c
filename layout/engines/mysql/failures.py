"""What the server's errors mean."""

import sys

from layout.errors import StoreUnavailableError

NO_SUCH_DATABASE = 1049
NO_SUCH_COLUMN = 1054
DUPLICATE_ROW = 1062
EMPTY_QUERY = 1065
NO_SUCH_TABLE = 1146
NO_SUCH_VARIABLE = 1193
LOCK_TIMEOUT = 1205
DEADLOCK = 1213  # also how Galera says that another node wrote first
NEEDS_SUPER = 1227
NOT_SUPPORTED = 1235

NO_SUCH_OBJECT = {NO_SUCH_TABLE, 1305, 1347, 1360, 1539, 4089, 4091}
DENIED = {1044, 1045, 1142, 1143, NEEDS_SUPER, 1370, 1419, 1698}
READ_ONLY = {1036, 1290, 1792, 1836}
_TROUBLE = {
    *(3, 1021, 1030, 1037, 1038, 1041, 1114),  # out of disk or memory
    *(1020, 1180, 1206, 1412, LOCK_TIMEOUT, DEADLOCK),  # in another session's way
    *(1040, 1047, 1053, 1317, 1927, 1969, 3024, 4031),  # busy, stopping, or told to stop
}
_CLIENT = range(2000, 3000)


def is_drivers(error: BaseException | None) -> bool:
    driver = sys.modules.get("pymysql")
    return driver is not None and isinstance(error, driver.Error)


def code_of(error: BaseException) -> int | None:
    is_coded = is_drivers(error) and error.args and isinstance(error.args[0], int)
    return int(error.args[0]) if is_coded else None


def words_of(error: BaseException) -> str:
    return str(error.args[-1] if error.args else "") or "the connection is closed"


def is_outage(error: BaseException) -> bool:
    """Whether the same statement could succeed at another time, or for another user."""
    code = code_of(error)
    return code is not None and (code in {0, *DENIED, *READ_ONLY, *_TROUBLE} or code in _CLIENT)


def unavailable(label: str, problem: str) -> StoreUnavailableError:
    return StoreUnavailableError(f"{label}: unavailable: {problem}")


def locked(label: str, timeout: float) -> StoreUnavailableError:
    return unavailable(
        label, f"it was still locked after {timeout:g} s. Try again, or raise the timeout."
    )


def outage(error: BaseException, label: str) -> StoreUnavailableError:
    advice = {
        LOCK_TIMEOUT: ". It is locked: try again, or raise the timeout.",
        NO_SUCH_DATABASE: ". Check the name, or run CREATE DATABASE first.",
    }
    return unavailable(label, words_of(error) + advice.get(code_of(error) or 0, ""))
