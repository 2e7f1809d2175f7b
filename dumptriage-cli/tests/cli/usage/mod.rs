//! The command line, the shell and the manual's commands.
