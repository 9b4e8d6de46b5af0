//! Following a thread over a WebSocket.

use crate::routes::Table;

pub(crate) fn routes(table: Table) -> Table {
    table
}
