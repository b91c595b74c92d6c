"""What the server's errors mean."""

from layout.drivers.mysql import MysqlConnection
from layout.engines.base import Fault, Session

ROW_CHANGED = 1020  # under MariaDB's innodb_snapshot_isolation
NO_SUCH_DATABASE = 1049
NO_TABLE_TO_DROP = 1051
NO_SUCH_COLUMN = 1054
DUPLICATE_ROW = 1062
EMPTY_QUERY = 1065
NO_SUCH_TABLE = 1146
NO_SUCH_VARIABLE = 1193
PARTLY_ROLLED_BACK = 1196
LOCK_TIMEOUT = 1205
DEADLOCK = 1213  # also how Galera says that another node wrote first
NEEDS_SUPER = 1227
NOT_SUPPORTED = 1235
NO_SUCH_COLLATION = 1273
PREVENTED_BY_OPTION = 1290  # such as --read-only or --skip-grant-tables
BROKEN_VIEW = 1356
NO_DEFAULT = 1364
NEEDS_TRUST = 1419  # with the binary log on, a trigger or a function takes SUPER
SKIPPED = 1684  # a warning: information_schema has left a table out

NO_SUCH_OBJECT = {NO_SUCH_TABLE, 1305, 1347, 1360, 1539, 4089, 4091}
NO_SUCH_PARTITION = {1735, 1747}
SECOND_KEY = {1068, 1075}  # a second primary key, or a second AUTO_INCREMENT
NO_KEY_GENERATED = {NOT_SUPPORTED, 4108, 4109, 4110, 4111}
DENIED_LOGIN = {1045, 1698}
DENIED = {*DENIED_LOGIN, 1044, 1142, 1143, NEEDS_SUPER, 1370, NEEDS_TRUST}
READ_ONLY = {1036, PREVENTED_BY_OPTION, 1792, 1836}
ROLL_BACK = {ROW_CHANGED, DEADLOCK, 1180, 1206}  # these undo the whole transaction
_TROUBLE = {
    *(3, 1021, 1030, 1037, 1038, 1041, 1114),  # out of disk or memory
    *(ROW_CHANGED, 1180, 1206, 1412, LOCK_TIMEOUT, DEADLOCK),  # in another session's way
    *(1040, 1047, 1053, 1317, 1927, 1969, 3024, 4031),  # busy, stopping, or told to stop
}
_OF_ROWS = {
    *(1048, 1263, 1231, 1232),  # a NULL where a value is needed, in a column or a setting
    *(1216, 1217, 1451, 1452, DUPLICATE_ROW, 1369, 1526, 1748, 3819, 4025),  # a rule about rows
    *(1172, 1242, 1329, 1339, 1643, 1644),  # too many rows, none, no such CASE, or a SIGNAL
    *(1210, 1264, 1265, 1292, 1365, 1366, 1406, 1411, 1690, 3140, 3141),  # a computed value
}
_CLIENT = range(2000, 3000)
_FAULTS = {
    NO_SUCH_TABLE: Fault.NO_TABLE,
    NO_SUCH_COLUMN: Fault.NO_COLUMN,
    LOCK_TIMEOUT: Fault.LOCKED,
}


def fault_of(session: Session[MysqlConnection], error: BaseException) -> Fault:
    code = session.code_of(error)
    is_outage = code in {0, *DENIED, *READ_ONLY, *_TROUBLE} or code in _CLIENT
    return _FAULTS.get(code, Fault.OUTAGE if is_outage else Fault.STATEMENT)


def depends_on_rows(session: Session[MysqlConnection], error: BaseException | None) -> bool:
    """Whether a statement that failed in a copy without rows could succeed in the store."""
    return isinstance(error, session.Error) and session.code_of(error) in _OF_ROWS


def is_denial(session: Session[MysqlConnection], error: BaseException) -> bool:
    return isinstance(error, session.Error) and session.code_of(error) in DENIED


def is_trouble(session: Session[MysqlConnection], error: BaseException) -> bool:
    """Whether it says nothing of the object that was asked about. Such an error must never be
    passed over, for it may have rolled the caller's transaction back."""
    return session.is_outage(error) and not is_denial(session, error)


def explain(session: Session[MysqlConnection], error: BaseException) -> str:
    problem = session.driver.words_of(error)
    if session.code_of(error) == NO_SUCH_DATABASE:
        problem += ". Check the name, or run CREATE DATABASE first."
    return "; ".join([problem, *getattr(error, "__notes__", ())])  # a note names a lock's holder
