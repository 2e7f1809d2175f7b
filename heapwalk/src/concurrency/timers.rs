//! Scheduled timers.

use crate::Object;
use crate::bcl::chain;

/// A `TimerQueueTimer` that is scheduled.
#[derive(Clone, Copy, Debug)]
pub struct Timer<'r>(pub Object<'r>);

impl<'r> Timer<'r> {
    /// The types that keep the lists of timers. .NET Framework 4.8 can be switched to the second.
    pub const QUEUES: [&'static str; 2] = [
        "System.Threading.TimerQueue",
        "System.Threading.NetCore.TimerQueue",
    ];

    /// The timers in an instance of one of [`Self::QUEUES`].
    pub fn in_queue(queue: Object<'r>) -> impl Iterator<Item = Self> + use<'r> {
        let lists: [&[&str]; 2] = [
            &["_shortTimers", "m_shortTimers", "m_timers"],
            &["_longTimers", "m_longTimers"],
        ];
        let heads = lists.into_iter().map(move |list| queue.object(list));
        heads
            .flat_map(|head| chain(head, &["_next", "m_next"]))
            .map(Self)
    }

    /// The `TimerCallback` delegate.
    pub fn callback(&self) -> Option<Object<'r>> {
        self.0.object(&["_timerCallback", "m_timerCallback"])
    }

    pub fn state(&self) -> Option<Object<'r>> {
        self.0.object(&["_state", "m_state"])
    }

    /// In milliseconds; `None` for a timer that fires once.
    pub fn period(&self) -> Option<u32> {
        Some(self.0.int(&["_period", "m_period"])? as u32)
            .filter(|&period| period != 0 && period != u32::MAX)
    }
}
