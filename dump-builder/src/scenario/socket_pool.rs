//! A pool of socket tokens with no upper bound, whose pinned buffers riddle the heap with holes.

use super::launch;
use crate::clr::{HandleKind, Object, Role};
use crate::{Clr, Version};

#[derive(Clone, Copy, Debug)]
pub struct Scale {
    /// Pooled tokens, each with an async-pinned handle.
    pub tokens: u64,
    pub free_blocks: u64,
    /// The size of the hole before each pinned buffer.
    pub hole: u64,
    /// `DynamicResolver` objects behind weak handles, which are many and harmless.
    pub resolvers: u64,
    /// Bytes of garbage in segments without holes, which hide the fragmentation in the total.
    pub garbage: u64,
}

impl Scale {
    /// The figures of a published investigation: 856 MB free in a heap of 3.17 GB.
    pub const FULL: Self = Self {
        tokens: 25_369,
        free_blocks: 312_151,
        hole: 33_200,
        resolvers: 9_359,
        garbage: 2_180_000_000,
    };
    /// As much of that as fits beside everything else in a 32-bit process.
    pub const FULL_32_BIT: Self = Self {
        garbage: 300_000_000,
        ..Self::FULL
    };
    pub const SMALL: Self = Self {
        tokens: 2_000,
        free_blocks: 6_000,
        hole: 40_000,
        resolvers: 700,
        garbage: 0,
    };
}

/// Names the objects `pool` and `args`, one of the pooled `SocketAsyncEventArgs`.
pub fn socket_pool(clr: &mut Clr, scale: Scale) {
    launch(clr);
    let socket = clr.new_object("Socket");
    clr.set_static("HttpSocketToken.socket", socket);
    for _ in 0..scale.resolvers {
        let resolver = clr.new_object("DynamicResolver");
        clr.handle(HandleKind::WeakLong, resolver);
    }
    let capacity = scale.tokens.next_power_of_two();
    let tokens = clr.new_array("HttpSocketToken[]", capacity);
    let stack = clr.new_with("Stack<HttpSocketToken>", &[("_array", tokens)]);
    clr.set(stack, "_size", scale.tokens);
    let pool = clr.new_with("HttpSocketTokenPool", &[("Tokens", stack)]);
    let server = clr.new_with("HttpRequestServer", &[("pool", pool)]);
    let daemon = clr.new_with("DaemonThread", &[("server", server)]);
    let thread = clr.start_thread(Role::Background, Some("daemon"));
    clr.call(thread, "DaemonThread.Loop", &[daemon.address]);
    clr.call(thread, "Thread.Sleep", &[]);
    clr.truth.objects.insert("pool", pool.address);

    if scale.garbage > 0 {
        leave_garbage(clr, scale.garbage);
        clr.start_segment();
    }
    for index in 0..scale.tokens {
        clr.use_heap(index / 500);
        // The small holes that are still due, spread evenly; the last ones come below.
        let tokens_left = scale.tokens - index;
        for _ in 1..(scale.free_blocks - SPARE_HOLES - clr.holes()) / tokens_left {
            leave_small_hole(clr);
        }
        clr.new_object("Object");
        clr.leave_hole(scale.hole);
        let args = new_pinned_args(clr, socket);
        let token = clr.new_with("HttpSocketToken", &[("Args", args)]);
        clr.set_element(tokens, index, token);
        clr.truth.objects.insert("args", args.address);
    }
    clr.start_generation(0);
    while clr.holes() < scale.free_blocks {
        leave_small_hole(clr);
    }
}

/// Enough for the free objects that start the young generations of every heap.
const SPARE_HOLES: u64 = 64;

fn leave_small_hole(clr: &mut Clr) {
    clr.new_object("Object");
    clr.leave_hole(48);
}

fn leave_garbage(clr: &mut Clr, bytes: u64) {
    const SIZE: u64 = 80_000;
    let kinds = [
        ("Byte[]", 1),
        ("Char[]", 2),
        ("String", 2),
        ("Int32[]", 4),
        ("Int64[]", 8),
    ];
    for (name, element_size) in kinds.into_iter().cycle().take((bytes / SIZE) as usize) {
        clr.new_array(name, SIZE / element_size);
    }
}

/// Event arguments whose buffer is pinned, as each runtime does it.
fn new_pinned_args(clr: &mut Clr, socket: Object) -> Object {
    let buffer = clr.new_array("Byte[]", 4096);
    let data = clr.new_object("OverlappedData");
    let handle = clr.handle(HandleKind::AsyncPinned, data);
    let overlapped = clr.new_with("Overlapped", &[("m_overlappedData|_overlappedData", data)]);
    let fields = [
        ("m_Buffer|_buffer", buffer),
        ("m_Overlapped|_overlapped", overlapped),
        ("m_CurrentSocket|_currentSocket", socket),
    ];
    let args = clr.new_with("SocketAsyncEventArgs", &fields);
    let callback = clr.new_delegate(
        "IOCompletionCallback",
        args,
        "SocketAsyncEventArgs.CompletionPortCallback",
    );
    clr.set(data, "m_iocb|_callback", callback);
    clr.set(data, "m_overlapped|_overlapped", overlapped);
    if clr.version == Version::Core31 {
        clr.handle(HandleKind::Pinned, buffer);
    } else {
        clr.set(data, "m_userObject", buffer);
        clr.set(data, "m_pinSelf", handle);
        clr.set(args, "m_PinnedSingleBuffer", buffer);
    }
    args
}
