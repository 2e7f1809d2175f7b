//! Field, method and type signatures. They are short enough to fuzz as they are.
#![no_main]

use dumptriage::heapwalk::metadata::Blob;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = (
        Blob(bytes).field(),
        Blob(bytes).method(),
        Blob(bytes).type_sig(),
        Blob(bytes).signed(),
    );
});
