//! A runtime inside a process: what the CLR would have built by running a program.

mod classes;
mod code;
mod domains;
mod fields;
mod gc;
mod handles;
mod heap;
mod layout;
mod locks;
mod method_tables;
mod modules;
mod objects;
mod statics;
mod threads;
mod types;

use std::collections::BTreeMap;

pub use heap::Gc;
pub use layout::Version;
pub(crate) use {handles::HandleKind, objects::Object, threads::Role};

use crate::declarations::Catalogue;
use crate::image::Native;
use crate::memory::{Access, Arena};
use crate::process::{Os, Process};
use crate::record::Record;

/// What a reader should find in the dump.
#[derive(Debug, Default)]
pub struct Truth {
    /// By type name, `Free` included. Sizes are not rounded up.
    pub types: BTreeMap<String, Tally>,
    /// References that are not null, in all objects.
    pub references: u64,
    /// Handles by kind, named as in ClrMD.
    pub handles: BTreeMap<&'static str, u64>,
    /// The first object and the end of the last one, for each segment in address order.
    pub segments: Vec<(u64, u64)>,
    /// The managed id and OS id of each thread; a dead thread's OS id is 0.
    pub threads: Vec<(u64, u64)>,
    /// The address of each object that the scenario named.
    pub objects: BTreeMap<&'static str, u64>,
    /// The objects in the finalizer queue, those that are ready included.
    pub finalizable: u64,
    pub ready_to_finalize: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
}

/// A runtime under construction: [`start`](Self::start) it, run a scenario, [`finish`](Self::finish) it.
pub struct Clr<'a> {
    pub(crate) process: &'a mut Process,
    pub(crate) version: Version,
    pub(crate) truth: Truth,
    width: u64,
    layout: layout::Layout,
    image: Native,
    /// Variables of the runtime's image that nothing points to, placed last and in seeded order.
    globals: Vec<Record>,
    vtables: BTreeMap<&'static str, u64>,
    loader_heap: Arena,
    catalogue: Catalogue,
    types: types::Types,
    modules: Vec<modules::Module>,
    domains: Vec<domains::Domain>,
    heaps: heap::Heaps,
    handle_tables: BTreeMap<(usize, usize), handles::Table>,
    threads: Vec<threads::Thread>,
    code: code::CodeHeap,
    sync_table: Vec<[u64; 2]>,
    /// The thread that has stopped the others to collect garbage.
    collecting_thread: Option<usize>,
}

impl<'a> Clr<'a> {
    /// Loads the runtime and its libraries, and starts its main and finalizer threads.
    pub fn start(process: &'a mut Process, version: Version, gc: Gc) -> Self {
        assert!(
            process.os == Os::Windows || !version.is_framework(),
            ".NET Framework runs only on Windows"
        );
        let width = process.memory.width;
        let library = match process.os {
            Os::Windows if version.is_framework() => "clr.dll",
            Os::Windows => "coreclr.dll",
            Os::Linux => "libcoreclr.so",
            Os::MacOs => "libcoreclr.dylib",
        };
        let image = process.load_native(
            &modules::runtime_path(process, version, library),
            version.file_version(),
        );
        let mut clr = Clr {
            version,
            width,
            layout: layout::Layout::new(
                version,
                width,
                process.os == Os::Windows,
                &mut process.random,
            ),
            image,
            truth: Truth::default(),
            globals: Vec::new(),
            vtables: BTreeMap::new(),
            loader_heap: process.arena(0x8_0000, Access::Write),
            catalogue: Catalogue::default(),
            types: types::Types::default(),
            modules: Vec::new(),
            domains: Vec::new(),
            heaps: heap::Heaps::new(gc),
            handle_tables: BTreeMap::new(),
            threads: Vec::new(),
            code: code::CodeHeap::new(process),
            sync_table: vec![[0; 2]],
            collecting_thread: None,
            process,
        };
        clr.create_heaps();
        clr.load_libraries();
        clr.start_thread(Role::Main, None);
        clr.start_thread(Role::Finalizer, None);
        let preallocated = [
            "Exception",
            "OutOfMemoryException",
            "StackOverflowException",
            "ExecutionEngineException",
        ];
        for exception in preallocated {
            let exception = clr.new_object(exception);
            clr.handle(HandleKind::Strong, exception);
        }
        clr
    }

    /// Writes the structures that describe all the rest.
    pub fn finish(mut self) -> Truth {
        self.write_heaps();
        self.write_handle_tables();
        self.write_threads();
        self.write_sync_table();
        self.write_code_map();
        self.write_domains();
        self.write_instantiations();
        self.write_globals();
        self.truth.types = self.tally_types();
        self.truth
    }

    fn global(&mut self, pointers: &[u64]) {
        self.globals.push(self.record().pointers(pointers).clone());
    }

    fn write_globals(&mut self) {
        for name in [
            "Object",
            "String",
            "Array",
            "Exception",
            "ValueType",
            "Enum",
            "Thread",
            "Object[]",
        ] {
            let known = self.load_named(name);
            self.global(&[self.types[known].method_table]);
        }
        self.global(&[self.types[types::FREE].method_table]);
        if !self.version.is_framework() {
            let [major, minor, build, revision] = self.version.file_version();
            let stamp = format!("@(#)Version {major}.{minor}.{build}.{revision} @Commit: built\0");
            self.globals
                .push(self.record().raw(stamp.as_bytes()).clone());
        }
        // Unrelated variables: counters, and pointers into the native heap.
        for _ in 0..100 {
            let block = self.process.malloc(32);
            let counter = self.process.random.u64(..1000);
            self.global(&[block]);
            self.global(&[counter]);
        }
        self.process.random.shuffle(&mut self.globals);
        for global in &self.globals {
            let address = self.image.data.take(global.len(), self.width);
            self.process.memory.write(address, &global.bytes);
        }
    }

    /// The virtual function table of one of the runtime's C++ classes.
    fn vtable(&mut self, class: &'static str) -> u64 {
        *self.vtables.entry(class).or_insert_with(|| {
            let address = self.image.constants.take(4 * self.width, self.width);
            self.process
                .memory
                .put_pointers(address, &[self.image.code + address % 0x1000; 4]);
            address
        })
    }

    fn record(&self) -> Record {
        self.process.memory.record()
    }

    fn write(&mut self, address: u64, record: &Record) {
        self.process.memory.write(address, &record.bytes);
    }

    fn put_pointers(&mut self, address: u64, values: &[u64]) {
        self.process.memory.put_pointers(address, values);
    }
}
