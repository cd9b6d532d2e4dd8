//! Makes the calls that `witness.py` writes to `calls.rs`. That module gives the output.

use std::fmt::Debug;
use std::panic::{UnwindSafe, catch_unwind, set_hook};

fn call<T: Debug>(body: impl FnOnce() -> T + UnwindSafe) {
    if let Ok(value) = catch_unwind(|| format!("{:?}", body())) {
        println!("returned {value:?}");
    }
}

fn main() {
    set_hook(Box::new(|panic| {
        let is_in_call = panic.location().is_some_and(|at| at.file() == "calls.rs");
        let kind = if is_in_call { "failed" } else { "crashed" };
        println!("{kind} {:?}", panic.payload_as_str().unwrap_or("a panic"));
    }));
    println!("loaded");
    include!("calls.rs");
}
