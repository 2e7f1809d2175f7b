//! The supported API, against the oracle and against the command.

use dumptriage::{Config, Options, Session};
use test_support::dumptriage;

use crate::report::socket_pool;

fn session() -> Session {
    Session::open(socket_pool().path(), &Options::default()).unwrap()
}

#[test]
fn the_library_gives_the_commands_report() {
    let report = serde_json::to_value(session().triage(&Config::default())).unwrap();
    assert_eq!(
        report,
        dumptriage!(socket_pool().path(), "--json").success().json()
    );
}

#[test]
fn the_heap_can_be_queried() {
    let (session, expected) = (session(), socket_pool().expected());
    let heap = session.heap().unwrap();
    let types = heap.types();
    assert_eq!(
        types.iter().map(|row| row.count).sum::<u64>(),
        expected["totals"]["objects"]
    );
    assert_eq!(
        types.iter().map(|row| row.bytes).sum::<u64>(),
        expected["totals"]["bytes"]
    );

    let pool = heap.objects_of("Lab.HttpSocketTokenPool").next().unwrap();
    assert!(pool.is_live() && pool.retained().unwrap() > pool.size());
    let stack = pool.references().next().unwrap();
    assert_eq!(
        stack.holder().unwrap().unwrap(),
        "Lab.HttpSocketTokenPool.Tokens"
    );
    assert!(
        stack
            .root_path()
            .unwrap()
            .unwrap()
            .contains("HttpRequestServer")
    );
    assert_eq!(
        heap.object_at(stack.address()).unwrap().type_name(),
        stack.type_name()
    );
}
