//! ECMA-335 metadata and the PE image around it.
#![no_main]

use bytes::Bytes;
use dump_builder::scenario;
use dumptriage::heapwalk::metadata::{Metadata, PeImage, Table, Token};
use dumptriage_fuzz::{Seed, edited_target, open, seeds};

/// The metadata of every built assembly, and one whole image.
fn assemblies() -> Vec<Seed> {
    let session = open(seeds::built(scenario::zoo).next().unwrap().into()).unwrap();
    let runtime = session.runtime().unwrap();
    let images: Vec<_> = runtime
        .modules()
        .iter()
        .flat_map(|module| module.images(runtime))
        .collect();
    let metadata = images
        .iter()
        .map(|image| image.metadata_location().unwrap());
    let mut files: Vec<_> = metadata
        .map(|(at, size)| runtime.reader().bytes(at, size).unwrap().to_vec())
        .collect();
    // An NGEN image is laid out in memory as it is on disk.
    let image = runtime.image_at(runtime.modules()[1].address).unwrap();
    files.push(
        runtime
            .reader()
            .bytes(image.base, image.size)
            .unwrap()
            .to_vec(),
    );
    files.into_iter().map(Seed::whole).collect()
}

fn read(file: Bytes) {
    let Some(metadata) = PeImage::from_file(file.clone())
        .map_or_else(|| Metadata::parse(file), |image| image.metadata())
        .ok()
    else {
        return;
    };
    let _ = (
        metadata.module_name(),
        metadata.mvid(),
        metadata.assembly(),
        metadata.find_type("Lab.Box`1+Lid"),
    );
    for rid in 0..64 {
        let _ = (
            metadata.type_spec(rid),
            metadata.assembly_ref(rid),
            metadata.method_owner(rid),
        );
        let _ = (
            metadata.generic_param_count(rid),
            metadata.params_of(rid).take(64).count(),
        );
        let _ = metadata
            .field_constant(rid)
            .and_then(|constant| constant.integer());
        for table in [Table::TypeDef, Table::TypeRef] {
            metadata.full_name(Token { table, rid });
        }
        metadata
            .fields_of(rid)
            .take(64)
            .for_each(|field| drop(field.field_type()));
        metadata
            .methods_of(rid)
            .take(64)
            .for_each(|method| drop(method.decode_signature()));
    }
}

edited_target!(assemblies(), read);
