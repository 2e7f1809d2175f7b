//! ECMA-335 metadata (partition II, section 24) for a module small enough for 2-byte indexes.

use std::collections::BTreeMap;

use crate::declarations::{CLASS, Catalogue, Definition, Type, VALUE_TYPE};
use crate::record::Record;

const MODULE: u8 = 0x00;
const TYPE_REF: u8 = 0x01;
const TYPE_DEF: u8 = 0x02;
const FIELD: u8 = 0x04;
const METHOD_DEF: u8 = 0x06;
const TYPE_SPEC: u8 = 0x1b;
const ASSEMBLY: u8 = 0x20;
const ASSEMBLY_REF: u8 = 0x23;
const NESTED_CLASS: u8 = 0x29;
const GENERIC_PARAM: u8 = 0x2a;

/// The metadata of the last of `assemblies`, which may refer to those before it.
pub(crate) fn metadata(catalogue: &Catalogue, assemblies: &[&str]) -> Vec<u8> {
    let module = assemblies.len() - 1;
    let mut writer = Writer {
        catalogue,
        module,
        strings: vec![0],
        blobs: vec![0],
        tables: BTreeMap::new(),
        type_refs: BTreeMap::new(),
    };
    let file = writer.string(&format!("{}.dll", assemblies[module]));
    writer.row(MODULE, &[0, file, 1, 0, 0]);
    let name = writer.string(assemblies[module]);
    writer.row(ASSEMBLY, &[0x8004, 0, 4, 0, 0, 0, 0, 0, 0, name, 0]);
    for earlier in &assemblies[..module] {
        let name = writer.string(earlier);
        writer.row(ASSEMBLY_REF, &[4, 0, 0, 0, 0, 0, 0, name, 0, 0]);
    }
    let global = writer.string("<Module>");
    writer.row(TYPE_DEF, &[0, 0, global, 0, 0, 1, 1]);
    for definition in catalogue
        .definitions
        .iter()
        .filter(|definition| definition.module == module)
    {
        writer.define(definition);
    }
    writer.finish()
}

struct Writer<'a> {
    catalogue: &'a Catalogue,
    module: usize,
    strings: Vec<u8>,
    blobs: Vec<u8>,
    /// Rows of 2-byte columns; a 4-byte column is two of them.
    tables: BTreeMap<u8, Vec<Vec<u64>>>,
    type_refs: BTreeMap<usize, u64>,
}

impl Writer<'_> {
    fn string(&mut self, text: &str) -> u64 {
        let index = self.strings.len() as u64;
        self.strings.extend(text.bytes().chain([0]));
        index
    }

    fn blob(&mut self, bytes: &[u8]) -> u64 {
        let index = self.blobs.len() as u64;
        compress(bytes.len() as u64, &mut self.blobs);
        self.blobs.extend_from_slice(bytes);
        index
    }

    fn rows(&self, table: u8) -> u64 {
        self.tables.get(&table).map_or(0, |rows| rows.len() as u64)
    }

    fn row(&mut self, table: u8, columns: &[u64]) -> u64 {
        self.tables.entry(table).or_default().push(columns.to_vec());
        self.rows(table)
    }

    fn name_and_namespace(&mut self, definition: &Definition) -> (u64, u64) {
        let name =
            match definition.parameters.len() - self.catalogue.inherited_parameters(definition) {
                0 => definition.simple_name().to_owned(),
                arity => format!("{}`{arity}", definition.simple_name()),
            };
        let namespace = definition
            .full_name
            .rsplit_once('.')
            .filter(|_| definition.enclosing.is_none());
        (
            self.string(&name),
            namespace.map_or(0, |(namespace, _)| self.string(namespace)),
        )
    }

    fn define(&mut self, definition: &Definition) {
        let (name, namespace) = self.name_and_namespace(definition);
        let extends = match &definition.parent {
            None => 0,
            Some(Type::Named(id, arguments)) if arguments.is_empty() => self.def_or_ref(*id),
            Some(instantiation) => {
                let signature = self.signature(&[], instantiation);
                self.row(TYPE_SPEC, &[signature]) << 2 | 2
            }
        };
        let visibility = if definition.enclosing.is_some() { 2 } else { 1 };
        let sealed = if definition.is_value_type() { 0x100 } else { 0 };
        let (fields, methods) = (self.rows(FIELD) + 1, self.rows(METHOD_DEF) + 1);
        self.row(
            TYPE_DEF,
            &[
                visibility | sealed,
                0x10,
                name,
                namespace,
                extends,
                fields,
                methods,
            ],
        );
        for field in &definition.fields {
            let (name, signature) = (self.string(&field.name), self.signature(&[0x06], &field.of));
            self.row(
                FIELD,
                &[if field.is_static() { 0x11 } else { 0x01 }, name, signature],
            );
        }
        for (method, _) in &definition.methods {
            // Every method is `public void Name()`.
            let (name, signature) = (self.string(method), self.blob(&[0x20, 0, 0x01]));
            self.row(METHOD_DEF, &[0, 0, 0, 0x86, name, signature, 1]);
        }
        if let Some(outer) = definition.enclosing {
            self.row(
                NESTED_CLASS,
                &[definition.row, self.catalogue.definitions[outer].row],
            );
        }
        for (number, parameter) in definition.parameters.iter().enumerate() {
            let name = self.string(parameter);
            self.row(
                GENERIC_PARAM,
                &[number as u64, 0, definition.row << 1, name],
            );
        }
    }

    /// A TypeDefOrRef coded index.
    fn def_or_ref(&mut self, id: usize) -> u64 {
        let definition = &self.catalogue.definitions[id];
        if definition.module == self.module {
            definition.row << 2
        } else {
            self.type_ref(id) << 2 | 1
        }
    }

    fn type_ref(&mut self, id: usize) -> u64 {
        if let Some(row) = self.type_refs.get(&id) {
            return *row;
        }
        let definition = &self.catalogue.definitions[id];
        let scope = match definition.enclosing {
            Some(outer) => self.type_ref(outer) << 2 | 3,
            None => (definition.module as u64 + 1) << 2 | 2,
        };
        let (name, namespace) = self.name_and_namespace(definition);
        let row = self.row(TYPE_REF, &[scope, name, namespace]);
        self.type_refs.insert(id, row);
        row
    }

    fn signature(&mut self, prefix: &[u8], of: &Type) -> u64 {
        let mut bytes = prefix.to_vec();
        self.encode(of, &mut bytes);
        self.blob(&bytes)
    }

    fn encode(&mut self, of: &Type, out: &mut Vec<u8>) {
        match of {
            Type::Parameter(index) => out.extend([0x13, *index as u8]),
            Type::Array(element, 0) => {
                out.push(0x1d);
                self.encode(element, out);
            }
            Type::Array(element, rank) => {
                out.push(0x14);
                self.encode(element, out);
                out.extend([*rank as u8, 0, 0]);
            }
            Type::Named(id, arguments) => {
                let definition = &self.catalogue.definitions[*id];
                if let Some(code) = definition.short_form() {
                    return out.push(code);
                }
                out.extend((!arguments.is_empty()).then_some(0x15));
                out.push(if definition.is_value_type() {
                    VALUE_TYPE
                } else {
                    CLASS
                });
                compress(self.def_or_ref(*id), out);
                out.extend((!arguments.is_empty()).then_some(arguments.len() as u8));
                arguments
                    .iter()
                    .for_each(|argument| self.encode(argument, out));
            }
        }
    }

    fn finish(self) -> Vec<u8> {
        let present = self.tables.keys().map(|table| 1 << table).sum();
        let mut tables = Record::new(4);
        tables
            .u32s(&[0])
            .raw(&[2, 0, 0, 1])
            .u64s(&[present, 0x1600_3301_fa00]);
        for rows in self.tables.values() {
            tables.u32s(&[rows.len() as u64]);
        }
        for row in self.tables.values().flatten() {
            tables.u16s(row);
        }
        let module_id = [self.module as u8 + 1; 16];
        let streams: [(&str, &[u8]); 5] = [
            ("#~", &tables.bytes),
            ("#Strings", &self.strings),
            ("#US", &[0]),
            ("#GUID", &module_id),
            ("#Blob", &self.blobs),
        ];
        let padded = |length: usize| (length as u64).next_multiple_of(4);
        let mut root = Record::new(4);
        root.raw(b"BSJB")
            .u16s(&[1, 1])
            .u32s(&[0, 12])
            .text("v4.0.30319", 12)
            .u16s(&[0, streams.len() as u64]);
        let mut offset = root.len()
            + streams
                .iter()
                .map(|(name, _)| 8 + padded(name.len() + 1))
                .sum::<u64>();
        for (name, bytes) in streams {
            root.u32s(&[offset, padded(bytes.len())])
                .text(name, padded(name.len() + 1));
            offset += padded(bytes.len());
        }
        for (_, bytes) in streams {
            root.raw(bytes).align(4);
        }
        root.bytes
    }
}

fn compress(value: u64, out: &mut Vec<u8>) {
    assert!(value < 0x4000);
    if value >= 0x80 {
        out.push(0x80 | (value >> 8) as u8);
    }
    out.push(value as u8);
}
