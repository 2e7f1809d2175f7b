//! One of every shape that a heap walker has to get right.

use super::{MAIN_THREAD, launch};
use crate::Clr;
use crate::clr::{HandleKind, Object, Role};

/// Names its objects in [`Truth::objects`](crate::Truth::objects).
///
/// On Framework a second AppDomain loads the application again, and has statics of its own.
pub fn zoo(clr: &mut Clr) {
    launch(clr);
    let zoo = clr.new_object("Zoo");
    clr.set_static("Program.Kept", zoo);
    name_static(clr, "Zoo.Motto", "motto");
    name_static(clr, "String.Empty", "empty");
    name_static(clr, "List<Pair>._emptyArray", "generic");
    name_static(clr, "List<Socket>._emptyArray", "precompiled generic");
    let per_thread = clr.new_object("Animal");
    clr.set_thread_static(MAIN_THREAD, "Zoo.perThread", per_thread);
    fill_values(clr, zoo);
    clr.use_heap(1);
    fill_arrays(clr, zoo);
    fill_generics(clr, zoo);
    clr.leave_hole(4000);

    let pinned = clr.new_array("Byte[]", 512);
    let [strong, dependent, local, locked, garbage] = [
        "Box<Int64>",
        "Box<Colour>",
        "Box<Double>",
        "Account",
        "Account",
    ]
    .map(|name| clr.new_object(name));
    clr.handle(HandleKind::Pinned, pinned);
    clr.handle(HandleKind::Strong, strong);
    clr.handle(HandleKind::Strong, locked);
    clr.handle(HandleKind::WeakShort, garbage);
    clr.handle(HandleKind::WeakLong, garbage);
    clr.handle_with(HandleKind::Dependent, zoo, dependent.address);
    clr.handle_with(HandleKind::SizedRef, strong, 24);
    clr.thin_lock(locked, MAIN_THREAD);

    clr.start_generation(1);
    for index in 0..5 {
        clr.new_object("TempFile");
        if index < 2 {
            clr.make_ready_to_finalize();
        }
    }
    clr.start_thread(Role::Dead, None);
    clr.start_thread(Role::PoolWorker, None);
    let allocator = clr.start_thread(Role::Background, Some("allocator"));
    clr.call(allocator, "Thread.Sleep", &[local.address]);
    let last = clr.start_thread(Role::Background, None);

    clr.start_generation(0);
    let young = clr.new_string("young");
    clr.set(zoo, "Young", young);
    clr.leave_allocation_context(MAIN_THREAD, 0x1000);
    clr.new_object("Animal");
    // This context is used up.
    clr.leave_allocation_context(allocator, 0);
    clr.new_object("Animal");
    let named = [
        ("zoo", zoo),
        ("per thread", per_thread),
        ("dependent", dependent),
        ("local", local),
        ("locked", locked),
        ("garbage", garbage),
        ("young", young),
    ];
    clr.truth
        .objects
        .extend(named.map(|(name, object)| (name, object.address)));

    if clr.version == crate::Version::Core31 {
        clr.leave_allocation_context(last, 0x800);
    } else {
        clr.create_domain("/LM/W3SVC/1/ROOT-1");
        clr.load_assembly("Lab", include_str!("lab.types"));
        name_static(clr, "Zoo.Motto", "second motto");
        name_static(clr, "String.Empty", "second empty");
        clr.new_object("Animal");
        let orphan = clr.new_orphan();
        clr.handle(HandleKind::Pinned, orphan);
    }
}

fn name_static(clr: &mut Clr, field: &str, name: &'static str) {
    let text = clr.new_string(name);
    clr.set_static(field, text);
    clr.truth.objects.insert(name, text.address);
}

fn fill_values(clr: &mut Clr, zoo: Object) {
    let values = [
        ("Tag", 0x1122_3344_5566_7788),
        ("Flag", 1),
        ("Letter", 'Z'.into()),
        ("Number", -42i64 as u64),
        ("Ratio", 2.5f64.to_bits()),
        ("Colour", 2),
        ("Text", clr.new_string("héllo <世界> =1+1").address),
    ];
    for (field, value) in values {
        clr.set(zoo, field, value);
    }
    let inline = clr.struct_field(zoo, "Inline");
    fill_pair(clr, inline, 7);
    let boxed = clr.new_object("Pair");
    fill_pair(clr, boxed, 8);
    clr.set(zoo, "Boxed", boxed);
}

fn fill_pair(clr: &mut Clr, pair: Object, key: u64) {
    let (value, extra) = (clr.new_string(&format!("v{key}")), clr.new_object("Animal"));
    clr.set(pair, "Key", key);
    clr.set(pair, "Value", value);
    clr.set(pair, "Extra", extra);
}

fn fill_arrays(clr: &mut Clr, zoo: Object) {
    let pairs = clr.new_array("Pair[]", 9);
    for index in 0..9 {
        fill_pair(clr, clr.struct_element(pairs, index), index);
    }
    let names = clr.new_grid("String[,]", &[2, 2]);
    for (index, text) in (0..).zip(["a", "b", "c", "d"]) {
        let text = clr.new_string(text);
        clr.set_element(names, index, text);
    }
    let rows = [1, 2].map(|length| clr.new_array("Int32[]", length));
    let arrays = [
        ("Pairs", pairs),
        ("Names", names),
        ("Grid", clr.new_grid("Int32[,]", &[3, 4])),
        ("Jagged", clr.new_array_of("Int32[][]", 2, &rows)),
        ("Large", clr.new_array("Byte[]", 1_000_001)),
    ];
    for (field, array) in arrays {
        clr.set(zoo, field, array);
    }
}

fn fill_generics(clr: &mut Clr, zoo: Object) {
    let dictionary = clr.new_object("Dictionary<String,List<Int32[]>>");
    let generics = [
        (
            "Generic",
            clr.new_with(
                "Box<Dictionary<String,List<Int32[]>>>",
                &[("Item", dictionary)],
            ),
        ),
        ("Nested", clr.new_object("Lid<Pair>")),
        // The library's type, loaded into the application's module.
        ("Values", clr.new_object("List<Pair>")),
        // One library's type, precompiled into the other's image.
        ("Precompiled", clr.new_object("Dictionary<String,Socket>")),
    ];
    for (field, object) in generics {
        clr.set(zoo, field, object);
    }
}
