//! Loaded assemblies: the image, and the Module, PEFile and PEImage that describe it.

use super::{Clr, Version};
use crate::image::{Managed, Mapping, metadata};
use crate::memory::Arena;
use crate::process::{Os, Process};
use crate::record::{Record, utf16};

pub(super) struct Module {
    name: String,
    pub address: u64,
    pub file: u64,
    /// The domain that loaded it, unless it is domain-neutral.
    pub domain: Option<usize>,
    /// The unused part of an NGEN image's data.
    pub preloaded: Option<Arena>,
    /// The MethodTables of the generic types that it holds.
    pub instantiations: Vec<u64>,
    /// The lookup tables, by [`Map`]; none where NGEN compresses it.
    tables: [Option<u64>; 4],
}

#[derive(Clone, Copy)]
pub(super) enum Map {
    Types = 0,
    Methods = 2,
    Fields = 3,
}

pub(super) fn runtime_path(process: &Process, version: Version, file: &str) -> String {
    match process.os {
        Os::Windows if version.is_framework() => {
            let width = if process.memory.width == 8 { "64" } else { "" };
            format!(r"C:\Windows\Microsoft.NET\Framework{width}\v4.0.30319\{file}")
        }
        Os::Windows => {
            format!(r"C:\Program Files\dotnet\shared\Microsoft.NETCore.App\3.1.32\{file}")
        }
        _ => format!("/usr/share/dotnet/shared/Microsoft.NETCore.App/3.1.32/{file}"),
    }
}

impl Clr<'_> {
    pub(super) fn load_libraries(&mut self) {
        let framework = self.version.is_framework();
        let [core, system] = if framework {
            ["mscorlib", "System"]
        } else {
            ["System.Private.CoreLib", "System.Net.Sockets"]
        };
        for (name, text) in [
            (core, include_str!("corelib.types")),
            (system, include_str!("system.types")),
        ] {
            let path = runtime_path(self.process, self.version, &format!("{name}.dll"));
            if framework {
                self.load_module(
                    name,
                    &path,
                    text,
                    Mapping::Ngen {
                        signed: self.version >= Version::Framework46,
                    },
                    None,
                );
            } else {
                self.load_module(name, &path, text, Mapping::Sections, Some(0));
            }
        }
        self.create_domain(if framework {
            "DefaultDomain"
        } else {
            "clrhost"
        });
    }

    /// Loads an application assembly into the newest domain. `types` declares what it defines.
    pub(crate) fn load_assembly(&mut self, name: &str, types: &str) {
        let (path, mapping) = match self.process.os {
            Os::Windows => (format!(r"C:\app\{name}.dll"), Mapping::Sections),
            _ => (format!("/app/{name}.dll"), Mapping::Flat),
        };
        let domain = self.domains.len() - 1;
        self.load_module(name, &path, types, mapping, Some(domain));
        self.add_to_domain(self.modules.len() - 1, domain);
    }

    fn load_module(
        &mut self,
        name: &str,
        path: &str,
        types: &str,
        mapping: Mapping,
        domain: Option<usize>,
    ) {
        let index = self.modules.len();
        self.catalogue.declare(
            index,
            types,
            if self.version.is_framework() {
                "fx"
            } else {
                "core"
            },
        );
        self.types.forget_names();
        let assemblies: Vec<_> = self
            .modules
            .iter()
            .map(|module| module.name.as_str())
            .chain([name])
            .collect();
        let metadata = metadata(&self.catalogue, &assemblies);
        let is_ngen = matches!(mapping, Mapping::Ngen { .. });
        let bits = self.width * 8;
        let ngen_path = format!(
            r"C:\Windows\assembly\NativeImages_v4.0.30319_{bits}\{name}\0f3a\{name}.ni.dll"
        );
        let mut image =
            self.process
                .load_managed(if is_ngen { &ngen_path } else { path }, &metadata, mapping);

        let images = if is_ngen {
            [
                self.pe_image(path, None),
                0,
                self.pe_image(&ngen_path, Some((&image, mapping))),
            ]
        } else {
            let opened = self.pe_image(path, Some((&image, mapping)));
            [opened, opened, 0]
        };
        let mut file = self.record();
        file.pointers(&[self.vtable("PEAssembly")])
            .pointers(&images[..if self.version.is_framework() { 3 } else { 2 }]);
        let file = self.process.store(file.u32s(&[0, 1]).pointers(&[0; 8]));

        let size = self.layout.module.size;
        let address = image
            .preloaded
            .as_mut()
            .unwrap_or(&mut self.loader_heap)
            .take(size, self.width);
        // The simple name points into the metadata's strings.
        let terminated = format!("\0{name}\0");
        let position = metadata
            .windows(terminated.len())
            .position(|text| text == terminated.as_bytes());
        let simple_name = image.metadata + position.expect("the assembly has a name") as u64 + 1;
        let name = name.to_owned();
        self.modules.push(Module {
            name,
            address,
            file,
            domain,
            preloaded: image.preloaded,
            instantiations: Vec::new(),
            tables: [None; 4],
        });
        self.write_module(index, simple_name);
    }

    fn write_module(&mut self, index: usize, simple_name: u64) {
        let Module { address, file, .. } = self.modules[index];
        let mut module = self.record();
        module.pointers(&[self.vtable("Module")]);
        if self.layout.module.has_simple_name {
            module.pointers(&[simple_name]);
        }
        let assembly = self.process.store_pointers(&[0, 0, 0, 0, 0, address, file]);
        module
            .pointers(&[file, 0])
            .u32s(&[0x20_0811, 0x32])
            .pointers(&[0, assembly])
            .u32s(&[0x2600_0000]);

        let defined = || {
            self.catalogue
                .definitions
                .iter()
                .filter(|definition| definition.module == index)
        };
        let methods = defined().map(|definition| definition.methods.len()).sum();
        let fields = defined().map(|definition| definition.fields.len()).sum();
        for (map, rows) in [defined().count() + 1, 0, methods, fields]
            .into_iter()
            .enumerate()
        {
            module.skip_to(self.layout.module.maps + map as u64 * self.layout.module.map_size);
            self.write_map(index, map, rows as u64 + 1, &mut module);
        }
        // A domain-neutral module's id is its index, tagged; `add_to_domain` fills in the others.
        module
            .skip_to(self.layout.module.id)
            .pointers(&[(index as u64) << 1 | 1, index as u64]);
        self.write(address, &module);
    }

    fn write_map(&mut self, index: usize, map: usize, count: u64, module: &mut Record) {
        let table = self.allocate_in(index, count * self.width);
        module.pointers(&[0, table]).u32s(&[count]);
        if self.version != Version::Framework40 {
            module.pointers(&[u64::from(map == Map::Types as usize)]);
        }
        if self.modules[index].preloaded.is_some() && map != Map::Fields as usize {
            // NGEN delta-codes these tables. Noise and an index stand in for that coding.
            let mut noise = vec![0; (count * self.width) as usize];
            self.process.random.fill(&mut noise);
            self.process.memory.write(table, &noise);
            module.u32s(&[0]).pointers(&[0, table + self.width]);
        } else {
            self.modules[index].tables[map] = Some(table);
        }
    }

    /// Each module's hash table of the instantiations loaded at run time. NGEN's own are elsewhere.
    pub(super) fn write_instantiations(&mut self) {
        const BUCKETS: usize = 5;
        for index in 0..self.modules.len() {
            let module = &self.modules[index];
            let mut buckets = [0; BUCKETS];
            let loaded: &[u64] = if module.preloaded.is_some() {
                &[]
            } else {
                &module.instantiations
            };
            for (hash, method_table) in loaded.iter().enumerate() {
                let bucket = &mut buckets[hash % BUCKETS];
                *bucket = self
                    .process
                    .store_pointers(&[*method_table, *bucket, hash as u64]);
            }
            let mut table = self.record();
            table.pointers(&[module.address, 0, self.process.store_pointers(&buckets)]);
            let table = self
                .process
                .store(table.u32s(&[BUCKETS as u64, loaded.len() as u64]));
            self.put_pointers(
                module.address + self.layout.module.id - 20 * self.width,
                &[table],
            );
        }
    }

    /// Records `value` under `row` in one of a module's lookup tables.
    pub(super) fn register(&mut self, module: usize, map: Map, row: u64, value: u64) {
        if let Some(table) = self.modules[module].tables[map as usize] {
            let entry = table + row * self.width;
            self.put_pointers(entry, &[self.pointer_from(entry, value)]);
        }
    }

    /// How this runtime stores a pointer that can be self-relative.
    pub(super) fn pointer_from(&self, slot: u64, target: u64) -> u64 {
        if self.version.has_relative_pointers() && target != 0 {
            target.wrapping_sub(slot)
        } else {
            target
        }
    }

    /// Room for a structure that belongs to `module`: in its NGEN image, or on the loader heap.
    pub(super) fn allocate_in(&mut self, module: usize, size: u64) -> u64 {
        self.modules[module]
            .preloaded
            .as_mut()
            .unwrap_or(&mut self.loader_heap)
            .take(size, self.width)
    }

    /// A cell through which an NGEN image reaches a structure of another module.
    pub(super) fn import_cell(&mut self, from: usize, owner: usize, target: u64) -> Option<u64> {
        (from != owner && self.modules[from].preloaded.is_some()).then(|| {
            let cell = self.allocate_in(from, self.width);
            self.put_pointers(cell, &[target]);
            cell
        })
    }

    /// The runtime's own string class: size, capacity, flags, and a pointer to UTF-16 text.
    pub(super) fn native_string(&mut self, text: &str) -> Record {
        let mut characters = self.record();
        let size = characters.raw(&utf16(text)).u16s(&[0]).len();
        self.record()
            .u32s(&[size, size, 0x10c])
            .pointers(&[self.process.store(&characters)])
            .clone()
    }

    fn pe_image(&mut self, path: &str, mapped: Option<(&Managed, Mapping)>) -> u64 {
        let layouts = self.layout.module.image_layouts;
        let address = self.process.malloc(layouts + 16 * self.width);
        let mut pe_image = self.native_string(path);
        pe_image.u32s(&[1]).skip_to(layouts);
        if let Some((image, mapping)) = mapped {
            let is_flat = mapping == Mapping::Flat;
            let mut layout = self.record();
            layout
                .pointers(&[self.vtable("PEImageLayout"), image.base])
                .u32s(&[image.size, 0x36 | u64::from(!is_flat)]);
            layout
                .pointers(&[image.nt_headers, image.cli_header, 0])
                .u32s(&[2])
                .pointers(&[address]);
            let layout = self.process.store(&layout);
            // Flat, mapped, loaded.
            pe_image.pointers(&if is_flat {
                [layout, 0, layout]
            } else {
                [0, layout, layout]
            });
        }
        self.write(address, &pe_image);
        address
    }
}
