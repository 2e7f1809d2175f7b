//! Pins and holes, on the dump whose program pins 2,000 buffers between 40,000-byte garbage.

use test_support::{dump, dumptriage};

use super::{number, rows};

const POOL: &str = "win-x64-net3-wks-full-socket-pool";

#[test]
fn each_pin_names_its_buffer_segment_and_generation() {
    let dump = dump(POOL).unwrap();
    let (found, expected) = (
        dumptriage!("gchandles", dump.path(), "--json")
            .success()
            .json(),
        dump.expected(),
    );
    let buffers: Vec<_> = rows(&found, "pins")
        .iter()
        .filter(|pin| pin["type"] == "System.Byte[]")
        .collect();
    assert_eq!(buffers.len(), 2000);
    for pin in buffers {
        assert_eq!(number(pin, "size"), 4096 + 24);
        assert!(rows(&expected, "segments").iter().any(|segment| segment["start"] == pin["segment"] && segment["kind"] == "Ephemeral"));
    }
    assert_eq!(
        found["async_pinned_without_buffer"],
        expected["handles"]["AsyncPinned"]["count"]
    );
}

#[test]
fn holes_add_up_to_the_free_bytes_and_pins_border_them() {
    let dump = dump(POOL).unwrap();
    let (found, expected) = (
        dumptriage!("frag", dump.path(), "--json").success().json(),
        dump.expected(),
    );
    let free = number(&expected["totals"], "free_bytes");
    assert_eq!(found["totals"], expected["totals"]);
    for (list, key) in [
        ("segments", "free_bytes"),
        ("generations", "free_bytes"),
        ("holes", "bytes"),
    ] {
        assert_eq!(
            rows(&found, list)
                .iter()
                .map(|row| number(row, key))
                .sum::<u64>(),
            free,
            "{list}"
        );
    }
    let beside_pins: u64 = rows(&found, "segments")
        .iter()
        .map(|segment| number(segment, "free_beside_pins"))
        .sum();
    assert!(beside_pins > free / 10 * 9, "{beside_pins} of {free}");

    let text = dumptriage!("frag", dump.path()).success().stdout;
    assert!(text.lines().any(|line| line.contains("PPPPPPPP")), "{text}");
}
