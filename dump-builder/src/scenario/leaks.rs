//! Memory that a static field holds.

use super::launch;
use crate::Clr;

/// 4,000 sessions of 10 kB in a static dictionary.
pub fn static_cache(clr: &mut Clr) {
    const SESSIONS: u64 = 4_000;
    launch(clr);
    let buckets = clr.new_array("Int32[]", SESSIONS);
    let entries = clr.new_array("Entry<Int32,Session>[]", SESSIONS);
    let cache = clr.new_with(
        "Dictionary<Int32,Session>",
        &[("buckets|_buckets", buckets), ("entries|_entries", entries)],
    );
    clr.set(cache, "count|_count", SESSIONS);
    clr.set_static("SessionCache.ById", cache);
    // Core counts bucket entries from 1.
    let first = u64::from(clr.version == crate::Version::Core31);
    for id in 0..SESSIONS {
        let fields = [
            ("User", clr.new_string(&format!("user-{id}"))),
            ("State", clr.new_array("Byte[]", 10_000)),
        ];
        let session = clr.new_with("Session", &fields);
        let entry = clr.struct_element(entries, id);
        for (field, value) in [
            ("hashCode", id),
            ("next", u64::MAX),
            ("key", id),
            ("value", session.address),
        ] {
            clr.set(entry, field, value);
        }
        clr.set_element(buckets, id, first + id);
    }
}

/// 20,000 widgets that only a static event keeps alive.
pub fn event_leak(clr: &mut Clr) {
    const WIDGETS: u64 = 20_000;
    launch(clr);
    let list = clr.new_array("Object[]", WIDGETS.next_power_of_two());
    for index in 0..WIDGETS {
        let bitmap = clr.new_array("Byte[]", 2_000);
        let widget = clr.new_with("Widget", &[("bitmap", bitmap)]);
        let handler = clr.new_delegate("EventHandler", widget, "Widget.OnThemeChanged");
        clr.set_element(list, index, handler);
    }
    let event = clr.new_with("EventHandler", &[("_invocationList", list)]);
    clr.set(event, "_target", event);
    clr.set(event, "_invocationCount", WIDGETS);
    clr.set_static("Theme.Changed", event);
}

/// 10,000 periodic timers that nobody disposes. Framework only.
pub fn timer_leak(clr: &mut Clr) {
    const HOUR: u64 = 3_600_000;
    launch(clr);
    let mut newest = None;
    for _ in 0..10_000 {
        let state = clr.new_array("Byte[]", 3_000);
        let poller = clr.new_with("Poller", &[("state", state)]);
        let callback = clr.new_delegate("TimerCallback", poller, "Poller.Poll");
        let timer = clr.new_with("TimerQueueTimer", &[("m_timerCallback", callback)]);
        clr.set(timer, "m_dueTime", HOUR);
        clr.set(timer, "m_period", HOUR);
        if let Some(older) = newest.replace(timer) {
            clr.set(timer, "m_next", older);
            clr.set(older, "m_prev", timer);
        }
    }
    let queue = clr.new_with(
        "TimerQueue",
        newest.map(|timer| ("m_timers", timer)).as_slice(),
    );
    clr.set_static("TimerQueue.s_queue", queue);
}

/// One array of more than 4 GB in a static field. 64-bit only.
pub fn huge_array(clr: &mut Clr) {
    launch(clr);
    let array = clr.new_array("Int64[]", 540_000_000);
    clr.set_static("Program.Kept", array);
}
