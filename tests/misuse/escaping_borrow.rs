#[cerium::task]
fn clear(x: &mut [u32]) {
    x.fill(0);
}

fn main() {
    let scheduler = cerium::start().unwrap();
    let _ = scheduler.scope(|scope| {
        let mut gone_too_soon = [1u32];
        scheduler.spawn(clear(scope.borrow_mut(&mut gone_too_soon))).map(drop)
    });
}
