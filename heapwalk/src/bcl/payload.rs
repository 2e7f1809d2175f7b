//! Objects that carry a result in bulk without being collections.

use super::Collection;
use super::walk::natural;
use crate::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    /// Of a `DataTable`.
    Rows(u64),
    /// Of a `MemoryStream`.
    Bytes(u64),
    /// Of a string or a `StringBuilder`.
    Characters(u64),
}

impl Payload {
    pub fn of(object: Object) -> Option<Self> {
        if object.is_string() {
            object.len().map(Self::Characters)
        } else if object.is_a("System.Text.StringBuilder") {
            let before = natural(object, &["m_ChunkOffset"])?;
            before
                .checked_add(natural(object, &["m_ChunkLength"])?)
                .map(Self::Characters)
        } else if object.is_a("System.IO.MemoryStream") {
            let end = natural(object, &["_length"])?;
            end.checked_sub(natural(object, &["_origin"])?)
                .map(Self::Bytes)
        } else if object.is_a("System.Data.DataTable") {
            let records = object.object(&["_recordManager", "recordManager"])?;
            let free = Collection::of(records.object(&["_freeRecordList", "freeRecordList"])?)?;
            let used = natural(records, &["_lastFreeRecord", "lastFreeRecord"])?;
            used.checked_sub(free.count).map(Self::Rows)
        } else {
            None
        }
    }
}
