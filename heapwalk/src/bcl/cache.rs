//! The two classes called `MemoryCache`.

use super::walk::natural;
use super::{Collection, Item};
use crate::{Object, Value};

/// That of `Microsoft.Extensions`. Its bound is `SizeLimit`.
pub(super) fn cache(cache: Object<'_>) -> Option<Collection<'_>> {
    let state = cache.object(&["_coherentState"]).unwrap_or(cache);
    let mut entries = Collection::within(state, &["_stringEntries", "_entries"])?;
    if let Some(others) = Collection::within(state, &["_nonStringEntries"]) {
        entries.count = entries.count.saturating_add(others.count);
        entries.wrapped.extend(others.wrapped);
        entries.items = Box::new(entries.items.chain(others.items));
    }
    entries.bound = cache.object(&["_options"]).and_then(size_limit);
    Some(with_cached_values(entries))
}

/// One of the parts, one for each processor, of `System.Runtime.Caching.MemoryCache`.
pub(super) fn store(store: Object<'_>) -> Option<Collection<'_>> {
    Collection::within(store, &["_entries"]).map(with_cached_values)
}

/// A `long?` in older versions; later a `long` that is -1 for none.
fn size_limit(options: Object) -> Option<u64> {
    match options.field(&["_sizeLimit"])? {
        Value::Struct(nullable) if nullable.int(&["hasValue"])? != 0 => {
            natural(nullable, &["value"])
        }
        limit => limit.int()?.try_into().ok(),
    }
}

/// Replaces each of the cache's own entries by what the application put in it.
fn with_cached_values(entries: Collection<'_>) -> Collection<'_> {
    let items = entries.items.map(|item| {
        let cached = item
            .value
            .object()
            .and_then(|entry| entry.field(&["_value", "Value"]));
        Item {
            value: cached.unwrap_or(item.value),
            ..item
        }
    });
    Collection {
        items: Box::new(items),
        ..entries
    }
}
