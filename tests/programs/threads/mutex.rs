// Rust's mutex waits on a futex of its own.
use std::sync::Mutex;
use std::{thread, time::Duration};

static TOTAL: Mutex<u32> = Mutex::new(0);

fn main() {
    let guard = TOTAL.lock().unwrap();
    let waiter = thread::spawn(|| *TOTAL.lock().unwrap() += 1);
    thread::sleep(Duration::from_millis(400));
    drop(guard);
    waiter.join().unwrap();
    println!("{}", TOTAL.lock().unwrap());
}
