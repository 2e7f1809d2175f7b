//! The callbacks that are registered on a `CancellationTokenSource`.

use super::walk::MAX_CELLS;
use super::{Collection, Item, chain};
use crate::{Object, Value};

pub(super) fn registrations(source: Object<'_>) -> Option<Collection<'_>> {
    let items = callbacks(source)?.map_while(|callback| {
        Item::pair(
            callback,
            &["Callback"],
            &["CallbackState", "StateForCallback"],
        )
    });
    Some(Collection::new(callbacks(source)?.count() as u64, items))
}

fn callbacks<'r>(source: Object<'r>) -> Option<Box<dyn Iterator<Item = Object<'r>> + 'r>> {
    let listed = |list: Option<Object<'r>>| {
        chain(list.and_then(|list| list.object(&["Callbacks"])), &["Next"])
    };
    if let Some(registrations) = source.field(&["_registrations"]) {
        return Some(Box::new(listed(registrations.object())));
    }
    if let Some(partitions) = source.field(&["_callbackPartitions"]) {
        return Some(Box::new(
            elements(partitions.object())
                .flat_map(listed)
                .take(MAX_CELLS),
        ));
    }
    // .NET Framework keeps chains of arrays, in which a disposed registration leaves a hole.
    let lists = elements(source.field(&["m_registeredCallbacksLists"])?.object());
    let fragments = lists
        .flatten()
        .flat_map(|list| chain(list.object(&["m_tail"]), &["m_prev"]));
    let cells =
        (fragments.take(MAX_CELLS)).flat_map(|fragment| elements(fragment.object(&["m_elements"])));
    Some(Box::new(cells.take(MAX_CELLS).flatten()))
}

fn elements(array: Option<Object<'_>>) -> impl Iterator<Item = Option<Object<'_>>> {
    array
        .into_iter()
        .flat_map(|array| array.elements())
        .map(Value::object)
}
