//! Tasks on the program's own memory.

use cerium::{ErrorKind, Mode, On, TileMut, reads};

use crate::{append, assert_fails, copy, explode, gate, increment, start};

#[test]
fn a_scope_lends_memory_without_a_copy() {
    let scheduler = start(2);
    let (from, mut to, mut address) = (vec![1u64, 2], vec![0u64; 2], 0);
    let lent = scheduler.scope(|scope| {
        let (from, to) = (scope.borrow(&from), scope.borrow_mut(&mut to));
        scheduler.spawn_all([copy(from, to), increment(to)])?;
        let note = scope.closure("note", (reads(to),), |(to,)| {
            address = to.as_ptr().addr();
            Ok(())
        });
        scheduler.spawn(note.on(On::Io)).map(drop)
    });
    lent.unwrap();
    assert_eq!((address, &to[..]), (to.as_ptr().addr(), &[2, 3][..]));
}

#[test]
fn a_tile_is_lent_without_what_lies_between_its_rows() {
    #[cerium::task(over(tile))]
    fn mark(mut tile: TileMut<u8>) {
        tile.rows_mut().for_each(|row| row.fill(1));
    }
    let (scheduler, mut values) = (start(2), [0u8; 12]);
    let mut matrix = TileMut::from_slice(&mut values, 4);
    let mut tile = matrix.tile_mut(1..3, 1..3);
    scheduler.scope(|scope| scheduler.spawn(mark(scope.borrow_tile_mut(&mut tile).halo(5, 5)))).unwrap();
    assert_eq!(values, [0, 0, 0, 0, 0, 1, 1, 0, 0, 1, 1, 0]);
}

#[test]
fn a_scope_drains_before_a_panic_goes_on() {
    let (scheduler, mut x) = (start(2), [0u64]);
    let panicked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        scheduler.scope::<()>(|scope| {
            let x = scope.borrow_mut(&mut x);
            scheduler.spawn_all((0..10_000).map(|_| increment(x)))?;
            panic!("in the scope")
        })
    }));
    assert!(panicked.is_err());
    assert_eq!(x, [10_000]);
}

#[test]
fn nothing_carries_a_borrow_away_or_writes_a_shared_one() {
    let (scheduler, shared, mut own) = (start(1), [0u64], [0u64]);
    let failed = scheduler.scope(|scope| {
        let (shared, own) = (scope.borrow(&shared), scope.borrow_mut(&mut own));
        assert_fails(scheduler.spawn(increment(shared)), ErrorKind::InvalidArgument, &["only for reading"]);
        assert_fails(shared.write(), ErrorKind::InvalidArgument, &["only for reading"]);
        assert_fails(scheduler.record().add(increment(own)), ErrorKind::InvalidArgument, &["outlive"]);
        assert_fails(own.lease(Mode::Read, drop), ErrorKind::InvalidArgument, &["outlive"]);
        scheduler.spawn(explode(own)).map(drop)
    });
    assert_fails(failed, ErrorKind::Panicked, &["no fuse"]);
}

#[test]
fn a_scope_that_cannot_drain_takes_its_memory_back() {
    let (scheduler, mut x, mut called) = (start(2), [1u64], false);
    let outer = scheduler.buffer(vec![5u64]);
    let guard = outer.write().unwrap();
    let mut late = Vec::new();
    let stuck = scheduler.scope(|scope| {
        late.push(scheduler.spawn(copy(&outer, scope.borrow_mut(&mut x)))?);
        late.push(scheduler.spawn(scope.closure("late", (reads(&outer),), |_| {
            called = true;
            Ok(())
        }))?);
        Ok(())
    });
    assert_fails(stuck, ErrorKind::Deadlock, &[]);
    drop(guard);
    late.into_iter().for_each(|task| assert_fails(task.wait(), ErrorKind::Deadlock, &["its scope"]));
    assert_eq!((x, called), ([1], false));
}

#[test]
fn a_scope_waits_only_for_its_own_tasks() {
    let (scheduler, mut x, (_gate, unrelated)) = (start(2), [4u64], gate());
    scheduler.spawn(unrelated).unwrap();
    scheduler.scope(|scope| scheduler.spawn(append(2, scope.borrow_mut(&mut x)))).unwrap();
    assert_eq!(x, [42]);
    drop(_gate);
}

#[test]
fn a_programs_own_error_leaves_a_scope_whole() {
    use std::error::Error as _;
    let error = start(1).scope(|_| "four".parse::<u32>().map_err(cerium::Error::other)).unwrap_err();
    assert_eq!(error.kind(), cerium::ErrorKind::Failed);
    assert_eq!(error.source().unwrap().downcast_ref(), "four".parse::<u32>().err().as_ref());
    let ours = cerium::Error::new(cerium::ErrorKind::Full, "full");
    assert_eq!(cerium::Error::other(ours).kind(), cerium::ErrorKind::Full);
}

#[test]
fn a_closure_that_is_skipped_lets_go_of_what_it_captured() {
    let (scheduler, cancelled) = (start(1), cerium::Group::new());
    cancelled.cancel();
    let (send, receive) = std::sync::mpsc::channel();
    let received = scheduler.scope(|scope| {
        scheduler.spawn(scope.closure("sender", (), move |()| Ok(send.send(1)?)).group(&cancelled))?;
        Ok(receive.iter().count())
    });
    assert_eq!(received.unwrap(), 0);
}

#[test]
fn a_scope_returns_the_failure_that_no_handle_will_tell() {
    let scheduler = start(2);
    let run = |dispose: fn(cerium::Handle) -> Option<cerium::Handle>| {
        let fail = |()| Err::<(), _>("no luck".into());
        scheduler.scope(|scope| scheduler.spawn(scope.closure("try", (), fail)).map(dispose))
    };
    assert_fails(run(|_| None), ErrorKind::Failed, &["`try`", "no luck"]);
    assert!(run(|handle| handle.wait().ok().map(|()| handle)).unwrap().is_none());
    assert_fails(run(Some).unwrap().unwrap().wait(), ErrorKind::Failed, &["no luck"]);
    let reported = scheduler.scope(|scope| {
        scheduler.spawn(scope.closure("try", (), |()| Err::<(), _>("no luck".into())))?;
        Ok(scheduler.wait_all())
    });
    assert_fails(reported.unwrap(), ErrorKind::Failed, &["no luck"]);
    scheduler.wait_all().unwrap();
}
