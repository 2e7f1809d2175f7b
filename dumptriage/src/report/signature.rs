//! A short name for a problem that is the same in every dump of it.

/// `rule-0123456789ab`. Configurations store these, so the recipe never changes.
pub(crate) fn signature(rule: &str, key: &[String]) -> String {
    let hash = blake3::hash(key.join("\n").as_bytes());
    format!("{rule}-{}", &hash.to_hex()[..12])
}
