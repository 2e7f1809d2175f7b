//! A short name for a problem that is the same in every dump of it.

use itertools::Itertools;

/// `rule-0123456789ab`. Configurations store these, so the recipe never changes.
pub(crate) fn signature<'a>(rule: &str, key: impl IntoIterator<Item = &'a String>) -> String {
    let hash = blake3::hash(format!("{rule}\n{}", key.into_iter().format("\n")).as_bytes());
    format!("{rule}-{}", &hash.to_hex()[..12])
}
