//! Who keeps memory alive: root paths and retained sizes.
