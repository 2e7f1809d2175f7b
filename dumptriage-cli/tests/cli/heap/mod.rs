//! The heap walk, handles and fragmentation.

mod filters;
mod free_space;
mod names;
mod oracle;
mod roots;

use serde_json::Value;

fn rows<'a>(json: &'a Value, key: &str) -> &'a [Value] {
    json[key]
        .as_array()
        .unwrap_or_else(|| panic!("no list {key} in {json}"))
}

fn number(json: &Value, key: &str) -> u64 {
    json[key]
        .as_u64()
        .unwrap_or_else(|| panic!("no number {key} in {json}"))
}

fn address(json: &Value, key: &str) -> u64 {
    u64::from_str_radix(&json[key].as_str().unwrap()[2..], 16).unwrap()
}
