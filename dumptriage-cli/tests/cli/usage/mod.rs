//! The command line, the shell and the manual.

mod library;
mod manual;
mod shell;
mod terminal;
