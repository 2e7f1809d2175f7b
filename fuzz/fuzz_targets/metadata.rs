//! ECMA-335 metadata, the PE image around it, and its portable PDB.
#![no_main]

use std::sync::LazyLock;

use bytes::Bytes;
use dumptriage::heapwalk::metadata::{Metadata, PeImage, PortablePdb, Table, Token};
use dumptriage::heapwalk::target::Binaries;
use dumptriage_fuzz::{Seed, edited_target, seeds};

const ROWS: u32 = 48;

static IMAGE: LazyLock<PeImage> =
    LazyLock::new(|| PeImage::from_file(seeds::lab_file("Lab.dll").into()).unwrap());

/// The lab program's image, its metadata alone, and its PDB.
fn files() -> Vec<Seed> {
    let (rva, size) = IMAGE.cli_header().unwrap().metadata;
    let metadata = IMAGE.bytes(rva, size).unwrap().to_vec();
    let files = [
        seeds::lab_file("Lab.dll"),
        metadata,
        seeds::lab_file("Lab.pdb"),
    ];
    files.into_iter().map(Seed::whole).collect()
}

struct OneFile(Bytes);

impl Binaries for OneFile {
    fn named(&self, _: &str) -> Vec<Bytes> {
        vec![self.0.clone()]
    }
}

fn read(file: Bytes) {
    let image = PeImage::from_file(file.clone());
    if let Some(pdb) = PortablePdb::of(image.as_ref().unwrap_or(&IMAGE), &OneFile(file.clone())) {
        (0..4 * ROWS).for_each(|rid| drop(pdb.line(rid, rid)));
    }
    let Ok(metadata) = image.map_or_else(|| Metadata::parse(file), |image| image.metadata()) else {
        return;
    };
    let _ = (metadata.module_name(), metadata.assembly());
    for rid in 0..ROWS {
        metadata.method_owner(rid);
        metadata
            .method_def(rid)
            .and_then(|method| method.decode_signature());
        metadata
            .field_constant(rid)
            .and_then(|constant| constant.integer());
        for table in [Table::TypeDef, Table::TypeRef] {
            metadata.full_name(Token { table, rid });
            metadata
                .generic_params(Token { table, rid })
                .take(64)
                .count();
        }
        metadata
            .fields_of(rid)
            .take(64)
            .for_each(|field| drop(field.field_type()));
    }
}

edited_target!(files(), read);
