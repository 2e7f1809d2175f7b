//! The table of commands. The doc comment on each `Args` is that command's help.

mod address;
mod clrstack;
mod diff;
mod doctor;
mod dumpasync;
mod dumpheap;
mod dumpobj;
mod eeheap;
mod finalizequeue;
mod flame;
mod frag;
mod gchandles;
mod gcroot;
mod info;
mod leaks;
mod merge;
mod pe;
mod retained;
mod rules;
mod savemodule;
mod scan;
mod shell;
mod syncblk;
mod threadpool;
mod threads;
mod triage;

use std::path::PathBuf;

use dumptriage::Session;

use crate::args::Common;
use crate::failure::Failure;
use crate::output::Output;

#[derive(clap::Args)]
pub struct OnDump<A: clap::Args> {
    /// The dump: a minidump, a core or a heap snapshot, compressed or not
    dump: PathBuf,
    #[command(flatten)]
    args: A,
}

impl<A: clap::Args> OnDump<A> {
    fn run(
        &self,
        run: fn(&A, &Session, &mut Output) -> Result<(), Failure>,
        common: &Common,
        out: &mut Output,
    ) -> Result<(), Failure> {
        let session = Session::open(&self.dump, &common.options())?;
        let result = run(&self.args, &session, out);
        out.report_gaps(&session.gaps());
        result
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    Triage(OnDump<triage::Args>),
    Info(OnDump<info::Args>),
    Address(OnDump<address::Args>),
    Eeheap(OnDump<eeheap::Args>),
    Dumpheap(OnDump<dumpheap::Args>),
    Frag(OnDump<frag::Args>),
    Gchandles(OnDump<gchandles::Args>),
    Gcroot(OnDump<gcroot::Args>),
    Retained(OnDump<retained::Args>),
    Dumpobj(OnDump<dumpobj::Args>),
    Savemodule(OnDump<savemodule::Args>),
    Threads(OnDump<threads::Args>),
    Clrstack(OnDump<clrstack::Args>),
    Pe(OnDump<pe::Args>),
    Syncblk(OnDump<syncblk::Args>),
    Finalizequeue(OnDump<finalizequeue::Args>),
    Threadpool(OnDump<threadpool::Args>),
    Dumpasync(OnDump<dumpasync::Args>),
    Leaks(OnDump<leaks::Args>),
    Doctor(OnDump<doctor::Args>),
    Diff(diff::Args),
    Scan(scan::Args),
    Merge(merge::Args),
    Flame(flame::Args),
    Rules(rules::Args),
    Shell(shell::Args),
}

impl Command {
    pub fn run(&self, common: &Common, out: &mut Output) -> Result<(), Failure> {
        match self {
            Self::Triage(on) => on.run(triage::run, common, out),
            Self::Info(on) => on.run(info::run, common, out),
            Self::Address(on) => on.run(address::run, common, out),
            Self::Eeheap(on) => on.run(eeheap::run, common, out),
            Self::Dumpheap(on) => on.run(dumpheap::run, common, out),
            Self::Frag(on) => on.run(frag::run, common, out),
            Self::Gchandles(on) => on.run(gchandles::run, common, out),
            Self::Gcroot(on) => on.run(gcroot::run, common, out),
            Self::Retained(on) => on.run(retained::run, common, out),
            Self::Dumpobj(on) => on.run(dumpobj::run, common, out),
            Self::Savemodule(on) => on.run(savemodule::run, common, out),
            Self::Threads(on) => on.run(threads::run, common, out),
            Self::Clrstack(on) => on.run(clrstack::run, common, out),
            Self::Pe(on) => on.run(pe::run, common, out),
            Self::Syncblk(on) => on.run(syncblk::run, common, out),
            Self::Finalizequeue(on) => on.run(finalizequeue::run, common, out),
            Self::Threadpool(on) => on.run(threadpool::run, common, out),
            Self::Dumpasync(on) => on.run(dumpasync::run, common, out),
            Self::Leaks(on) => on.run(leaks::run, common, out),
            Self::Doctor(on) => on.run(doctor::run, common, out),
            Self::Diff(args) => diff::run(args, common, out),
            Self::Scan(args) => scan::run(args, common, out),
            Self::Merge(args) => merge::run(args, common, out),
            Self::Flame(args) => flame::run(args, common, out),
            Self::Rules(args) => rules::run(args, common, out),
            Self::Shell(args) => shell::run(args, common, out),
        }
    }
}
