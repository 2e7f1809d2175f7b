//! `perf script` output and folded stacks. An input follows the opening lines of one or the other.
#![no_main]

use dumptriage::flame::from_text;

const OPENINGS: [&str; 3] = [
    "",
    "main;parse 3\nmain;parse;read 1.5\n",
    "app 40/41 [001] 7.000001: 5 cycles:P:\n\t7f01 map<a, b>::find(key)+0x1f (/lib/libz.so.1)\n\t7f04 [unknown] (",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, rest)) = input.split_first() else {
        return;
    };
    let text = [
        OPENINGS[usize::from(choice) % OPENINGS.len()].as_bytes(),
        rest,
    ]
    .concat();
    if let Ok((profile, _)) = from_text(&text[..], None) {
        profile.hottest();
        profile.layout(1000, 100);
        profile.write_folded(&mut std::io::sink()).unwrap();
    }
});
