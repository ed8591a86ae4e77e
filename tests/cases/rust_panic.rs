// what: Rust panics run destructors and are caught, by catch_unwind and at a thread's end
// build: rustc -O -g {src} -o {exe}
// build: rustc -C opt-level=0 {src} -o {exe}
// calls: rust_panic::relay=101 rust_panic::fail_if_odd=101 rust_panic::on_drop=101
// exit: 0
use std::panic;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

static DROPPED: AtomicU32 = AtomicU32::new(0);
static RETURNED: AtomicU32 = AtomicU32::new(0);

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        on_drop();
    }
}

#[inline(never)]
fn on_drop() {
    DROPPED.fetch_add(1, Ordering::SeqCst);
}

#[inline(never)]
fn fail_if_odd(number: u32) {
    if number % 2 == 1 {
        panic!("{} is odd", number);
    }
    RETURNED.fetch_add(1, Ordering::SeqCst);
}

#[inline(never)]
fn relay(number: u32) {
    let _guard = Guard;
    fail_if_odd(number);
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let caught = (0..100)
        .filter(|&number| panic::catch_unwind(|| relay(number)).is_err())
        .count();
    assert!(thread::spawn(|| relay(1)).join().is_err());
    let dropped = DROPPED.load(Ordering::SeqCst);
    let returned = RETURNED.load(Ordering::SeqCst);
    println!("caught={} dropped={}", caught, dropped);
    assert_eq!((caught, dropped, returned), (50, 101, 50));
}
